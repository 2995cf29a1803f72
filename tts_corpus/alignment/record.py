"""The files that ``tts-corpus align`` leaves beside its TextGrids, which say what was aligned and how."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tts_corpus.errors import CorpusError
from tts_corpus.transcripts.lines import read_lines

RECORD, SCORES = "alignment.json", "scores.jsonl"


def aligner_text_settings(folder: Path) -> dict[str, Any]:
    """The TextSettings with which the aligner got its labels, so that ``encode`` can do likewise."""
    if not (path := folder / RECORD).is_file():
        return {}
    with _as_written(path):
        record = json.loads(path.read_bytes())
        found = {key: record[key] for key in ("g2p", "g2p_version", "language", "normalizer") if record[key]}
        if "g2p_revision" in record:  # The first release wrote neither.
            found |= {
                "g2p_revision": int(record["g2p_revision"]),
                "g2p_backends": dict(record["g2p_backends"]),
            }
        lexicon = {word: str(phones) for word, phones in (record.get("lexicon") or {}).items()}
        return {**found, "lexicon": lexicon, "spelled": record.get("tokens") == "letters"}


def aligned_texts(folder: Path) -> dict[str, str | None]:
    """The text that each id had when it was aligned. It is empty for another aligner's folder."""
    if not ((folder / RECORD).is_file() and (path := folder / SCORES).is_file()):
        return {}
    with _as_written(path):
        return {row["id"]: row["text"] for row in map(json.loads, filter(None, read_lines(path)))}


@contextmanager
def _as_written(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CorpusError(
            f"{path} is not as tts-corpus align writes it. Align again, or remove it."
        ) from error
