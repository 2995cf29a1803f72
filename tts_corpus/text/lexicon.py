"""Users' pronunciation dictionaries, in the layouts of CMUdict and the Montreal Forced Aligner."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import webencodings

from tts_corpus.errors import CorpusError
from tts_corpus.text.look_alikes import in_plain_forms
from tts_corpus.text.words import Word, Written, clean, split_words

# CMUdict has entries such as "#HASH-MARK  HH AE1 M AA2 R K", which are as well skipped.
_COMMENT = re.compile(r"^\s*(;;|#|//).*|\s#\s.*")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
# A spreadsheet's separator after the word, a mark among the phones, or a file that is not text.
_NOT_AN_ENTRY = re.compile(r"^\S*[^\W\d][,;|]\S|\s<\S*>(\s|$)|\x00")
# A whole number counts only before a tab: in SAMPA, digits are phones.
_PROBABILITIES = re.compile(r"(?:\d*\.\d+(?:e-\d+)?(?:\s+|$)|\d+\t\s*)*")
_MOST_PIECES = 8


def read_lexicon(path: str | os.PathLike[str]) -> dict[str, tuple[str, ...]]:
    """Each word's phones, from lines of a word, optional probabilities, and phones.

    Of several pronunciations the most probable is kept, or else the first. Raises CorpusError, naming the
    line, for a file that is not such a list.
    """
    try:
        text: str = webencodings.decode(Path(path).read_bytes(), "utf-8", errors="strict")[0]
    except OSError as error:
        raise CorpusError(f"Cannot read the lexicon {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise CorpusError(f"{path}, line {number}: not UTF-8. Save the lexicon as UTF-8.") from error

    best: dict[str, tuple[float, tuple[str, ...]]] = {}
    phrases = []
    for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        if not (entry := _COMMENT.sub("", line).strip()):
            continue
        word, *rest = entry.split("\t" if "\t" in entry else None, 1)
        pronunciation = "".join(rest).strip()
        numbers = _PROBABILITIES.match(pronunciation)
        skipped = numbers[0] if numbers else ""
        phones = tuple(pronunciation[len(skipped) :].split())
        if not phones or _NOT_AN_ENTRY.search(entry):
            raise CorpusError(
                f"{path}, line {number}: found {entry[:80]!r}. Write a word and then its phones, "
                "separated by spaces or a tab, with no <marks>."
            )
        word = _VARIANT.sub("", clean(word))
        probability = float(skipped.split()[0]) if skipped else 1.0
        if " " in word:
            phrases.append(number)
        elif word not in best or probability > best[word][0]:
            best[word] = probability, phones
    if phrases:
        logging.getLogger(__name__).warning(
            f"{path}: skipped {len(phrases)} entries of more than one word, first on line {phrases[0]}."
        )
    if not best:
        raise CorpusError(f"The lexicon {path} has no entries. Write a word and its phones on each line.")
    return {word: phones for word, (_, phones) in best.items()}


class Lookup:
    """Finds written words in a lexicon: in their own case if it is listed, otherwise in any."""

    def __init__(self, lexicon: Mapping[str, Sequence[str]]) -> None:
        self._exact = {
            in_plain_forms(word).replace("’", "'"): tuple(phones) for word, phones in lexicon.items()
        }
        # Lower case comes last and wins: with both "US" and "us" listed, "Us" is the pronoun.
        by_case = sorted(self._exact, key=str.islower)
        self._folded = {word.casefold(): self._exact[word] for word in by_case}

    def __bool__(self) -> bool:
        return bool(self._exact)

    def replace_runs(self, words: Sequence[Word]) -> list[Word]:
        """Give its phones to each listed word that a back end found, whether in one piece or in several."""
        found, start = [], 0
        while start < len(words):
            for end in range(min(start + _MOST_PIECES, len(words)), start, -1):
                spelling = "".join(word[0] for word in words[start:end])
                if listed := self._first([spelling, f"{spelling}."]):
                    found.append(Word(spelling, listed, words[end - 1][2]))
                    break
            else:
                found.append(words[start])
            start = end
        return found

    def find(self, word: Written) -> tuple[str, ...] | None:
        source, bare = word.source.replace("’", "'"), word.spelling.replace("’", "'")
        return self._first([form for form in (f"{bare}.", f"'{bare}", f"{bare}'", bare) if form in source])

    def _first(self, forms: list[str]) -> tuple[str, ...] | None:
        found = (self._exact.get(form) or self._folded.get(form.casefold()) for form in forms)
        return next(filter(None, found), None)

    def open_compounds(self, text: str) -> str:
        """Part an unlisted compound at its hyphens if one of its words is listed."""
        if not self._exact or "-" not in text:
            return text
        return " ".join(
            re.sub(r"(?<=\w)-(?=\w)", " ", word.source)
            if not self.find(word) and self._first(word.spelling.split("-"))
            else word.source
            for word in split_words(text)
        )
