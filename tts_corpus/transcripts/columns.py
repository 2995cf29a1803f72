"""Column names: ours, as --columns takes them, and other people's, as headers and JSON keys give them."""

import difflib
import re
from collections.abc import Sequence

from tts_corpus.errors import OptionError

# For each of our columns, the headings that mean it. Where a file has several, the earliest here wins.
_HEADINGS = {
    "id": "id uttid utteranceid utt clipid audioid fileid wavid sampleid segmentid basename key name clip",
    "audio": "audio audiofile audiofilepath audiofilename audiopath audioname wav wavfile wavfilename "
    "wavpath wavname filepath path filename file recording",
    "raw_text": "rawtext raw originaltext textoriginal original rawtranscription rawtranscript "
    "textnopreprocessing unnormalizedtext",
    "text": "normalizedtext textnormalized normalizedtranscription normalizedtranscript normalized normtext "
    "cleanedtext cleantext transcription transcript text sentence utterance prompt script words",
    "phones": "phones phonemes phone phoneme",
    "speaker": "speaker speakername speakerid spk spkid clientid voice reader",
    "language": "language lang locale languagename languageid",
    "seconds": "seconds duration durationseconds durationsec audioduration",
    "durations": "durations",
}
_MEANINGS = {
    heading: (column, rank)
    for column, headings in _HEADINGS.items()
    for rank, heading in enumerate(headings.split())
}
COLUMNS = (*_HEADINGS, "ignore")


def parse_columns(columns: str | Sequence[str]) -> tuple[str, ...]:
    """Check the value of --columns. Raises OptionError."""
    names = tuple(name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns))
    for name in names:
        if name not in COLUMNS:
            raise OptionError(f"Unknown column {name!r} in --columns. Choose from {', '.join(COLUMNS)}.")
        if name != "ignore" and names.count(name) > 1:
            raise OptionError(f"--columns names {name} twice. Use ignore for a column that is not wanted.")
    return names


def names_clips(columns: Sequence[str]) -> bool:
    return "id" in columns or "audio" in columns


def has_words(columns: Sequence[str]) -> bool:
    return not {"text", "raw_text", "phones"}.isdisjoint(columns)


def heading_columns(headings: Sequence[str]) -> tuple[str, ...]:
    """Our column for each heading, or ignore."""
    keys = [re.sub(r"[\W_]", "", heading.lower()).replace("normalised", "normalized") for heading in headings]
    columns = ["ignore"] * len(keys)
    for (column, _), index in sorted((_MEANINGS[key], i) for i, key in enumerate(keys) if key in _MEANINGS):
        # Of two texts, such as Coqui's text and transcription, the less finished is the raw one.
        if column == "text" and column in columns and keys[index] in ("text", "transcription", "transcript"):
            column = "raw_text"
        if column not in columns:
            columns[index] = column
    return tuple(columns)


def misspelt(heading: str) -> str | None:
    """The column that an unknown heading was probably meant to name."""
    key = re.sub(r"[\W_]", "", heading.lower())
    close = [] if key in _MEANINGS else difflib.get_close_matches(key, _MEANINGS, 1, 0.8)
    return _MEANINGS[close[0]][0] if close else None


def is_header(fields: Sequence[str]) -> bool:
    headings = [field for field in fields if field]
    known = [column for column in heading_columns(headings) if column != "ignore"]
    # Headings match without their punctuation, but "name|Text." is a clip.
    if not known or any(heading.endswith((".", "?", "!")) for heading in headings):
        return False
    return (names_clips(known) and len(known) > 1) or len(known) == len(headings)
