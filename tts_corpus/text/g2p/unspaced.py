"""What the back ends of languages without spaces share: they find the words themselves."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.metadata import version

from tts_corpus.text.g2p import espeak
from tts_corpus.text.words import Word, is_punctuation, opens, script_of, split_words


@cache
def versions(*packages: str) -> str:
    return " + ".join(f"{package} {version(package)}" for package in packages)


def pronounce_runs(
    texts: Sequence[str], script: re.Pattern[str], read: Callable[[str], Iterable[Word]]
) -> list[list[list[Word]] | None]:
    """``read`` each run that matches ``script``. espeak reads the Latin words between the runs as English."""
    parts = [[script.split(word.spelling) for word in split_words(text)] for text in texts]
    others = list({other for words in parts for word in words for other in word[::2] if other})
    english = dict(zip(others, espeak.pronounce(others, "en-us"), strict=True))

    def other_words(other: str) -> list[Word]:
        answer = english.get(other, [])
        said = [spoken for word in answer or () for spoken in word]
        if answer is None or (said and not any(script_of(char) == "LATIN" for char in other)):
            return [Word(other, (), "<>")]
        return [Word("", (), mark_of(other)), *said]

    return [
        [
            with_marks(
                [said for at, part in enumerate(word) for said in (read if at % 2 else other_words)(part)],
                written.mark,
            )
            for word, written in zip(words, split_words(text), strict=True)
        ]
        for words, text in zip(parts, texts, strict=True)
    ]


def mark_of(between: str) -> str:
    """The mark for the signs between two words. A quotation mark that opens belongs to neither."""
    return f"<{between[0]}>" if between and is_punctuation(between[0]) and not opens(between) else "<>"


def with_marks(pieces: Iterable[Word], last_mark: str) -> list[Word]:
    """The pieces that have a spelling. Each other piece gives its mark to the word before it."""
    words: list[Word] = []
    for piece in [*pieces, Word("", (), last_mark)]:
        if piece.spelling:
            words.append(piece)
        elif words and words[-1].mark == "<>":
            words[-1] = words[-1]._replace(mark=piece.mark)
    return words
