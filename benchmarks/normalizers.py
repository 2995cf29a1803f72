"""`--normalizer spoken` beside the libraries that it could be built on, each given whole sentences.

A peer that is not installed is left out. To have them all:
pip install nemo-text-processing voxnorm normt2s rutextnorm
"""

import os
import re
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import SCRATCH, table
from tts_corpus.text.normalize import normalize_all

READINGS = Path(__file__).parent / "readings"
MARKED = re.compile(r"\[(.*?)>(.*?)\]")
LANGUAGES = ["en", "de", "fr", "es", "it", "pt-br", "ru", "zh", "ja"]

Reader = Callable[[str], str]


def labelled(name: str) -> dict[str, list[str]]:
    """The marked sentences of each language."""
    sections = re.findall(r"(?m)^== (\S+)\n([^=]*)", (READINGS / f"{name}.txt").read_text("utf-8"))
    return {language: lines.splitlines() for language, lines in sections}


def written(marked: str) -> str:
    return MARKED.sub(r"\1", marked)


def has_right_words(marked: str, spoken: str) -> bool:
    """Case, spaces and punctuation do not count here, since the libraries differ in style."""

    def bare(text: str) -> str:
        return re.sub(r"[^\w|$€£¥₹%°§&#]", "", text.lower().replace("ё", "е"))

    pieces = MARKED.split(marked)
    del pieces[1::3]
    pattern = "".join(f"(?:{'|'.join(map(re.escape, bare(piece).split('|')))})" for piece in pieces)
    return bool(re.fullmatch(pattern, bare(spoken)))


def nemo(module, language: str) -> Reader:
    normalizer = import_module(f"{module.__name__}.text_normalization.normalize").Normalizer(
        "cased", language[:2], cache_dir=str(SCRATCH / "nemo")
    )
    return lambda text: normalizer.normalize(text, punct_post_process=True)


# The module, its languages, and how to get its reader for one of them.
CANDIDATES = [
    ("tts_corpus", LANGUAGES, lambda _, code: lambda text: normalize_all([text], "spoken", [code])[0]),
    ("damga", "en de fr es it ru", lambda m, code: m.TextNormalizer(lang=code).normalize),
    ("spokenform", LANGUAGES, lambda m, code: lambda t: m.prepare(t, language=code, use_spacy=False).text),
    ("wetext", "en zh ja", lambda m, code: m.Normalizer(lang=code, operator="tn").normalize),
    ("ru_normalizr", "ru", lambda m, _: m.Normalizer().normalize),
    # Its Russian grammar only lists readings, to be chosen among with audio.
    ("nemo_text_processing", "en de fr es it pt-br zh ja", nemo),
    ("voxnorm", "en zh ja", lambda m, code: lambda t: m.normalize(t, lang={"zh": "zh-CN"}.get(code, code))),
    ("normt2s", "en de", lambda m, code: lambda text: m.normalize(text, lang=code)),
    ("rutextnorm", "ru", lambda m, _: m.normalize_russian),
]


def attempt(read: Reader, text: str) -> str:
    try:
        return read(text)
    except Exception:
        return ""


def main() -> None:
    sets = {name: labelled(name) for name in ("development", "held-out")}
    rows: dict[str, list[list[object]]] = {name: [] for name in sets}
    for module, languages, make in CANDIDATES:
        if not find_spec(module):
            continue
        readers = {code: make(import_module(module), code) for code in LANGUAGES if code in languages}
        for read in readers.values():
            attempt(read, "Dr. 5")  # Loads the grammars, which is not timed.
        for name, sentences in sets.items():
            start = time.process_time()
            results = {
                code: [(line, attempt(read, written(line))) for line in sentences[code]]
                for code, read in readers.items()
            }
            pairs = [pair for each in results.values() for pair in each]
            milliseconds = 1000 * (time.process_time() - start) / len(pairs)
            right = {
                code: sum(has_right_words(line, said) for line, said in each if MARKED.search(line))
                for code, each in results.items()
            }
            plain = [line != said for line, said in pairs if not MARKED.search(line)]
            scores = [right.get(code, "") for code in LANGUAGES]
            rows[name].append([module, *scores, f"{sum(plain)} of {len(plain)}", f"{milliseconds:.1f}"])
    for name, sentences in sets.items():
        counts = [f"{code} ({sum(map(bool, map(MARKED.search, sentences[code])))})" for code in LANGUAGES]
        table(f"Sentences read right: {name}", ["", *counts, "Plain ones changed", "CPU ms each"], rows[name])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TTS_CORPUS_CACHE"]:
        main()
