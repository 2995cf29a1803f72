"""New text as the ids that a corpus's training rows have."""

import logging
import os
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from tts_corpus.errors import ClipError, CorpusError, OptionError
from tts_corpus.text.front_end import FrontEnd, Line, TextSettings, g2p_settings
from tts_corpus.text.marks import is_mark
from tts_corpus.text.vocab import Vocab


def with_choices(
    stored: TextSettings,
    languages: Sequence[str],
    g2p: str | None,
    language: str | None,
    lexicon: str | os.PathLike[str] | None,
) -> TextSettings:
    """The settings of a corpus in ``languages``, with what the caller chose in place of its own."""
    backend = g2p or stored.g2p
    if backend and stored.tokens == "letters":
        raise OptionError("The tokens of this corpus are letters, so it takes no G2P.")
    language = language or stored.language or (languages[0] if len(languages) == 1 else None)
    spells_out = stored.normalizer == "spoken" and (stored.tokens == "letters" or stored.spelled)
    if languages and not language and (backend or spells_out):
        raise OptionError(f"This corpus has several languages. Choose one of: {', '.join(languages)}.")
    if not backend:
        return replace(stored, language=language)
    chosen = g2p_settings(backend, lexicon)
    if stored.g2p_version not in (None, chosen["g2p_version"]):
        logging.getLogger(__name__).warning(
            "The corpus was built with %s and this is %s, so some phones may differ.",
            stored.g2p_version,
            chosen["g2p_version"],
        )
    return replace(
        stored,
        g2p=backend,
        language=language,
        lexicon=stored.lexicon | chosen["lexicon"],
    )


def encode(
    text: str, vocab: Vocab, stored: TextSettings, settings: TextSettings, speaker: str | None
) -> list[int]:
    """``stored`` made the corpus, and ``settings`` are those with the caller's choices."""
    if vocab.tokens == "letters":
        if vocab.normalizer == "lower" and "ı" not in vocab.symbols and "I" in text:
            # The first release lowered every I to i, so a Turkish corpus of its making may lack this letter.
            text = unicodedata.normalize("NFC", text).replace("I", "i")
        return vocab.encode(text, speaker=speaker, language=settings.language)
    if not (settings.g2p or settings.spelled):
        return _encode_phones(text, vocab, speaker)
    front_end = FrontEnd(settings)
    (reading,) = front_end.read([Line(text or " ")])
    if isinstance(reading, ClipError):
        raise reading
    symbols = reading.symbols
    plain = {symbol.removesuffix(f"_{speaker}") for symbol in vocab.symbols}
    sounds = {symbol for symbol in symbols if not is_mark(symbol)}
    if not stored.g2p and settings.g2p and len(sounds - plain) > len(sounds) / 2:
        raise CorpusError(
            f"{settings.g2p} writes another set of phones ({' '.join(sorted(sounds)[:5])}) than this "
            f"corpus has ({' '.join(vocab.symbols[-5:])}). Make phones with the tool or the dictionary "
            "that made the corpus's, and give them without --g2p."
        )
    # A transcript's own phones may or may not be in the style of our G2P, with its marks.
    if not settings.marks or not (stored.g2p or "<_START_>" in plain):
        symbols = front_end.like_labels(symbols, plain)
    return vocab.encode(symbols, speaker=speaker)


def _encode_phones(text: str, vocab: Vocab, speaker: str | None) -> list[int]:
    symbols = text.strip().removeprefix("{").removesuffix("}").split()
    known = [symbol in vocab._index for symbol in vocab._for_speaker(symbols, speaker)]
    if not all(known) and not (vocab.unknown and any(known)):
        raise CorpusError(
            f"This corpus's tokens are phones that came with it, and {symbols[known.index(False)]!r} "
            "is none of them. Give phones with spaces between them, or a text and --g2p."
        )
    return vocab.encode(symbols, speaker=speaker)
