"""Deciding what a corpus's tokens are, and spelling each clip in them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tts_corpus.dataset.clip import Clip, sift
from tts_corpus.dataset.encoding import pronounce
from tts_corpus.dataset.manifest import TextSettings
from tts_corpus.dataset.options import Options
from tts_corpus.errors import ClipError, CorpusError, OptionError, Rejection
from tts_corpus.text.normalize import normalize_all
from tts_corpus.transcripts.lines import read_lines

# Files that tts-corpus align leaves beside its TextGrids.
RECORD, SCORES = "alignment.json", "scores.jsonl"


def text_settings(clips: Sequence[Clip], options: Options, has_labels: bool) -> TextSettings:
    """``has_labels`` says that alignment files name their tokens, as TextGrids do and .npy files do not."""
    has_text, has_phones = any(clip.text is not None for clip in clips), any(clip.phones for clip in clips)
    phones_possible = has_phones or has_labels or bool(options.g2p and has_text)
    tokens = options.tokens or ("phones" if phones_possible else "letters" if has_text else None)
    if options.tokens == "phones" and not phones_possible:
        raise CorpusError("The transcript has no phones. Make them with --g2p espeak, or give --alignments.")
    if (options.tokens == "letters" or options.g2p) and not has_text:
        raise CorpusError("The transcript has no text to take letters or phones from. See --dry-run.")
    text = TextSettings(
        tokens=tokens,
        normalizer=options.normalizer,
        eos=tokens == "letters" if options.eos is None else options.eos,
        unknown=options.unknown,
        speaker_phones=options.speaker_phones,
        language=options.language,
        trim_pauses=options.trim_pauses,
    )
    if options.g2p:
        from tts_corpus.text.g2p import backend_version

        return replace(
            text,
            g2p=options.g2p,
            g2p_version=backend_version(options.g2p),
            lexicon=lexicon_of(options.lexicon),
        )
    if tokens == "phones" and not has_phones and options.alignments:
        text = replace(text, marks=False, **_aligner_settings(options.alignments))
        if options.normalizer not in ("default", text.normalizer):
            raise OptionError(
                f"These alignments were made with --normalizer {text.normalizer}, not {options.normalizer}. "
                "Give align and build the same one."
            )
    return text


def lexicon_of(path: Path | None) -> dict[str, str]:
    from tts_corpus.text.lexicon import read_lexicon

    return {word: " ".join(phones) for word, phones in read_lexicon(path).items()} if path else {}


def _aligner_settings(folder: Path) -> dict[str, Any]:
    """How ``tts-corpus align`` got its labels from the text, so that ``encode`` can do likewise."""
    path = folder / RECORD
    if not path.is_file():
        return {}
    try:
        record = json.loads(path.read_bytes())
        found = {key: record[key] for key in ("g2p", "g2p_version", "language", "normalizer") if record[key]}
        lexicon = {word: str(phones) for word, phones in (record.get("lexicon") or {}).items()}
        return {**found, "lexicon": lexicon, "spelled": record.get("tokens") == "letters"}
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CorpusError(
            f"{path} is not as tts-corpus align writes it. Align again, or remove it."
        ) from error


def without_stale_labels(clips: list[Clip], folder: Path, rejected: list[Rejection]) -> list[Clip]:
    """Where labels are the tokens, only the aligner's record can show that a text has since changed."""
    path = folder / SCORES
    if not ((folder / RECORD).is_file() and path.is_file()):
        return clips
    try:
        aligned = {row["id"]: row["text"] for row in map(json.loads, filter(None, read_lines(path)))}
    except (ValueError, LookupError, TypeError) as error:
        raise CorpusError(
            f"{path} is not as tts-corpus align writes it. Align again, or remove it."
        ) from error

    def check(clip: Clip) -> None:
        if clip.text and (then := aligned.get(clip.id)) and then.split() != clip.text.split():
            raise ClipError("alignment_mismatch", f"it was aligned with the text {then!r}; run align again")

    return sift(clips, check, rejected)


def spell(
    clips: list[Clip], text: TextSettings, rejected: list[Rejection], *, prompts: bool = False
) -> list[Clip]:
    """Set each clip's letters and symbols. Audio alone has none, and labels give theirs later."""
    written = [clip for clip in clips if clip.text]
    for clip, letters in zip(
        written, normalize_all([c.text or "" for c in written], text.normalizer), strict=True
    ):
        clip.letters = letters
    from_labels = not text.marks and not prompts
    failures: dict[str, ClipError] = {}
    if text.g2p and not from_labels:
        found = pronounce([clip.text or "" for clip in written], [clip.language for clip in written], text)
        for clip, result in zip(written, found, strict=True):
            if isinstance(result, ClipError):
                failures[clip.id] = result
            else:
                clip.phones = result

    def choose(clip: Clip) -> None:
        if clip.id in failures:
            raise failures[clip.id]
        if from_labels or (clip.text is None and clip.phones is None):
            return
        if text.tokens == "phones" and (clip.phones or not text.spelled):
            if not clip.phones and prompts:
                raise ClipError("no_phones", "the tokens are the transcript's own phones; write id|{phones}")
            if not clip.phones:
                raise ClipError(
                    "no_phones", "the line has no phones; add them, or use --g2p or --tokens letters"
                )
            clip.symbols = clip.phones
        elif not clip.letters.strip():
            raise ClipError(
                "empty_text", f"the text {clip.text or ''!r} leaves no letters; write what is said"
            )
        else:
            clip.symbols = clip.letters.lower() if text.spelled else clip.letters

    return sift(clips, choose, rejected)
