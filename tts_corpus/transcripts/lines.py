"""A text file as a list of lines."""

import os

import webencodings

from tts_corpus.errors import CorpusError, OptionError


def read_lines(path: str | os.PathLike[str], encoding: str | None = None) -> list[str]:
    """Return the lines of a file, blank ones included, with only their line endings removed."""
    try:
        with open(path, "rb") as file:
            text = webencodings.decode(file.read(), encoding or "utf-8", errors="strict")[0]
    except OSError as error:
        raise CorpusError(f"Cannot read {path}: {error.strerror}.") from error
    except LookupError as error:
        raise OptionError(f"Unknown encoding {encoding!r}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise CorpusError(f"{path}, line {line}: not valid {error.encoding}. Give --encoding.") from error
    lines: list[str] = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]
