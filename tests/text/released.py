"""The source of tests/releases/00350c8/espeak, which that release built with ``build_released``."""

import tts_corpus as tc
from tests.support import write_source

# The release read these rightly.
RIGHT = {"en": "Hi, you too.", "de": "Das Haus ist alt.", "level": "汤书", "kana": "あめがふる。"}
WRONG = {
    "stars": "It was *very* cold.",
    "falling": "烫树",
    "shadda": "مُعَل\u0651\u0650م",
    "ordinal": "12e",
    "foreign": "Say привет",
}
LANGUAGES = {"de": "de", "level": "cmn", "kana": "ja", "falling": "cmn", "shadda": "ar", "ordinal": "fr"}


def build_released(source, target):
    lines = [f"{name}|{text}|{LANGUAGES.get(name, 'en')}" for name, text in (RIGHT | WRONG).items()]
    write_source(source, ["id|text|language", *lines], seconds=0.1, rate=8000)
    return tc.build(
        source, target, g2p="espeak", recipes=[tc.Recipe.named("hifigan", n_mels=8)], validation=0
    )
