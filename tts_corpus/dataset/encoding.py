"""Text to symbols under a corpus's settings. Building and inference both come through here."""

from collections.abc import Container, Sequence
from typing import Literal

from tts_corpus.alignment.pauses import SILENCE, is_mark
from tts_corpus.dataset.manifest import TextSettings
from tts_corpus.errors import ClipError
from tts_corpus.text.normalize import normalize_all
from tts_corpus.text.vocab import Vocab


def vocab_of(symbols: Sequence[str], text: TextSettings, kind: Literal["letters", "phones"]) -> Vocab:
    """The vocabulary of ``token_ids`` or, for letters where the tokens are phones, of ``char_ids``."""
    if kind != text.tokens:
        return Vocab(symbols, tokens=kind, normalizer=text.normalizer)
    return Vocab(
        symbols,
        tokens=kind,
        normalizer=text.normalizer,
        eos=text.eos,
        unknown=text.unknown,
        speaker_phones=text.speaker_phones,
    )


def pronounce(
    texts: Sequence[str], languages: Sequence[str | None], text: TextSettings
) -> list[tuple[str, ...] | ClipError]:
    """The phones of each text, with marks. ``text.language``, if set, wins over ``languages``."""
    from tts_corpus.text.g2p import phonemize_each

    spoken = normalize_all(texts, text.normalizer)
    codes = [text.language or language for language in languages]
    lexicon = {word: tuple(phones.split()) for word, phones in text.lexicon.items()}
    found = phonemize_each(spoken, codes, backend=str(text.g2p), lexicon=lexicon)
    return [result if isinstance(result, ClipError) else result.phones for result in found]


def like_labels(symbols: Sequence[str], known: Container[str], *, edges: bool) -> list[str]:
    """Marked symbols as an aligner would label them: no word boundaries, and a pause for other marks.

    ``edges`` says that the corpus kept the pauses at the ends of its clips.
    """
    pause = next((label for label in (SILENCE, "sp", "pau") if label in known), None)
    labels: list[str] = []
    for symbol in [".", *symbols, "."]:
        if not is_mark(symbol):
            labels.append(symbol)
        elif pause and symbol not in ("<>", " ", "'", "-", "<'s>", "<->") and labels[-1:] != [pause]:
            labels.append(pause)
    return labels[1:-1] if pause and not edges else labels
