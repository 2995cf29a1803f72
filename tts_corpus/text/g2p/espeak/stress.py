"""Stress that a Cyrillic text marks with an acute accent, as in за́мок and замо́к, which espeak ignores."""

import re
import unicodedata

from tts_corpus.text.g2p.espeak.voice import unstressed
from tts_corpus.text.look_alikes import in_one_script

_VOWEL_LETTERS = "аеёиоуыэюяіїє"
_MARK = re.compile(f"(?i)(?<=[{_VOWEL_LETTERS}ъ])[\u0300\u0301]")
_VOWEL_PHONE = re.compile(r"(j?)([aɑɐʌeɛiɪoɔɵuʊyɨə](?!\^).*)")  # ɪ^ is espeak's soft sign.


def without_stress_marks(word: str) -> str:
    """With the accent, espeak finds the word neither in its dictionary nor by its rules for endings."""
    return _MARK.sub("", word)


def with_marked_stress(phones: tuple[str, ...], spelling: str, family: str) -> tuple[str, ...]:
    """The phones of a word, stressed where it is marked. There are none if its vowels cannot be matched."""
    if family in ("be", "bg", "ru", "uk"):
        spelling = in_one_script(spelling, "CYRILLIC")  # Few keyboards have а́, so people type a Latin á.
    if "\u0301" not in spelling or not _MARK.search(spelling):
        return phones
    word = unicodedata.normalize("NFC", spelling.lower()).replace("ѐ", "е").replace("ѝ", "и")
    vowels = _VOWEL_LETTERS + "ъ" * (family == "bg")
    letters = [place for place, letter in enumerate(word) if letter in vowels]
    bare = list(unstressed(phones))
    sounds = [(place, match) for place, phone in enumerate(bare) if (match := _VOWEL_PHONE.fullmatch(phone))]
    if len(letters) != len(sounds):
        return ()
    marked = [word[place + 1 : place + 2] == "\u0301" for place in letters]
    if marked == [phones[place].startswith("ˈ") for place, _ in sounds]:
        return phones
    for number, (letter, (place, match)) in enumerate(zip(letters, sounds, strict=True)):
        glide, vowel = match.groups()
        if family == "ru":
            vowel = (
                _russian_vowel(word, letter, marked[number], any(marked[number + 1 : number + 2])) or vowel
            )
        elif family == "bg" and word[letter] in "ая":
            vowel = "a" if marked[number] else vowel
        bare[place] = "ˈ" * marked[number] + glide + vowel
    return tuple(bare)


def _russian_vowel(word: str, place: int, stressed: bool, before_stress: bool) -> str | None:
    """The vowel that espeak writes in such a position. None where stress does not change it."""
    letter, last = word[place], place == len(word) - 1
    before = word[:place].rstrip("\u0300\u0301")[-1:]
    hard, opens_syllable = before in ("ж", "ш", "ц"), before in f"{_VOWEL_LETTERS}ьъ-"
    if letter == "о":
        return "o" if stressed else "ʌ"
    if letter == "а":
        return "ɑ" if stressed else "a" if before_stress or last or not before else "ʌ"
    if letter == "я" and not opens_syllable:
        return "ɑ" if stressed else "a" if before_stress else "ʌ"
    if letter == "е" and hard:
        return "ɛ" if stressed else "y"
    if letter == "е":
        return "e" if stressed else "ɪ" if opens_syllable and (last or before_stress) else "i"
    if letter == "и" and not hard:
        return "ɪ" if not stressed and (last or not before) else "i"
    return None
