"""The fields of a file that has a JSON object on each line."""

import json
import re
from collections.abc import Iterable

from tts_corpus.errors import ClipError

# Numbers stay as they were written: an id of 1.10 is not 1.1.
_AS_WRITTEN = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
TYPED = json.JSONDecoder(strict=False)
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def json_object(line: str, decoder: json.JSONDecoder = _AS_WRITTEN) -> dict[str, object]:
    try:
        value = decoder.decode(line.rstrip(", "))
    except (ValueError, RecursionError) as error:
        raise ClipError("bad_line", f"the line is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise ClipError("bad_line", "the line is not a JSON object")
    return value


class JsonFields:
    """``keys`` are those of the sample, and ``late_keys`` those that other lines turn out to have."""

    def __init__(self, sample: Iterable[str]) -> None:
        self.late_keys: list[str] = []
        self._seen: dict[str, None] = {}
        for line in sample:
            try:
                self._seen.update(dict.fromkeys(json_object(line)))
            except ClipError:
                continue  # It is rejected when the whole file is read.
        self.keys = list(self._seen)

    def split(self, line: str) -> list[str]:
        record = json_object(line)
        if not record.keys() <= self._seen.keys():
            self.late_keys += [key for key in record if key not in self._seen]
            self._seen.update(dict.fromkeys(record))
        fields = [
            value.strip() if type(value) is str else _field(value) for value in map(record.get, self.keys)
        ]
        if "\\u" in line and _UNSTORABLE.search("".join(fields)):
            raise ClipError("bad_line", "the line has a \\u escape that is not a character")
        return fields

    def values(self, _: int, line: str) -> list[object]:
        return list(map(json_object(line, TYPED).get, self.keys))


def _field(value: object) -> str:
    if isinstance(value, list):
        return " ".join(item for item in value if isinstance(item, str))
    if isinstance(value, dict):  # The form in which datasets writes an audio column.
        return path.strip() if isinstance(path := value.get("path"), str) else ""
    return "" if value is None else str(value)
