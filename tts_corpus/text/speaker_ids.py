"""A checkpoint's speakers.json, which gives each name its id."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from tts_corpus.errors import CorpusError

MAX_SPEAKER_ID = 100_000

_EXAMPLE = 'Write it like {"anna": 0, "ben": 1}.'


def speakers_by_id(lines: Sequence[str], path: Path) -> list[str]:
    """The names in the order of their ids. An id that no speaker has gets a name that holds its place."""
    try:
        ids = json.loads("\n".join(lines))
    except (ValueError, RecursionError) as error:
        raise CorpusError(f"{path} is not valid JSON: {error}. {_EXAMPLE}") from error
    if not (isinstance(ids, dict) and ids and all(map(str.strip, ids))):
        raise CorpusError(f"{path} does not give names with their ids. {_EXAMPLE}")
    names: dict[int, str] = {}
    for name, number in ids.items():
        if type(number) is not int or not 0 <= number <= MAX_SPEAKER_ID:
            raise CorpusError(
                f"{path} gives {name[:80]!r} the id {repr(number)[:80]}, and an id is a whole number from "
                f"0 to {MAX_SPEAKER_ID:,}. {_EXAMPLE}"
            )
        if names.setdefault(number, name) != name:
            raise CorpusError(f"{path} gives the id {number} to both {names[number]!r} and {name!r}.")
    return [names.get(number, f"<unused {number}>") for number in range(max(names) + 1)]


def is_unused(name: str) -> bool:
    return re.fullmatch(r"<unused \d+>", name) is not None
