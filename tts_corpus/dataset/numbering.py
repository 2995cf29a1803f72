"""Ids for tokens and speakers. They are only ever appended, so that a checkpoint outlives a rebuild."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.encoding import vocab_of
from tts_corpus.dataset.manifest import Manifest, TextSettings
from tts_corpus.dataset.options import Options
from tts_corpus.errors import ClipError, CorpusError
from tts_corpus.text.vocab import EOS, UNKNOWN, Vocab, read_names

_PADDING_NAMES = ("<pad>", "<PADDING>")


class Numbering:
    """Starts from the user's files, or from the ``earlier`` corpus, or from nothing."""

    def __init__(self, text: TextSettings, options: Options, earlier: Manifest | None) -> None:
        self._text = text
        self._vocabularies = dict(earlier.vocabularies) if earlier else {}
        self._speakers = earlier.speakers if earlier else []
        self._given_speakers: set[str] | None = None
        self._given_vocab: Vocab | None = None
        if options.speakers:
            self._speakers = _continuing(
                read_names(options.speakers, speakers=True), self._speakers, options.speakers.name
            )
            self._given_speakers = set(self._speakers)
        if options.vocab and text.tokens:
            symbols = read_names(options.vocab)
            if text.speaker_phones:
                symbols = self._for_each_speaker(symbols)
            self._given_vocab = vocab_of(symbols, text, text.tokens)
            old = self._vocabularies.get(text.tokens, [])
            self._vocabularies[text.tokens] = _continuing(self._given_vocab.symbols, old, options.vocab.name)

    def check(self, clip: Clip) -> None:
        """Raise ClipError if the user's files lack the clip's speaker or one of its symbols."""
        if self._given_speakers is not None and clip.path and clip.speaker not in self._given_speakers:
            if clip.speaker is None:
                raise ClipError("no_speaker", "the line names no speaker, and --speakers needs one")
            raise ClipError("unknown_speaker", f"the speaker list lacks {clip.speaker!r}; add a line for it")
        if self._text.speaker_phones and not clip.speaker:
            raise ClipError("no_speaker", "speaker-dependent phones need a speaker")
        if self._given_vocab:
            self._given_vocab._ids(self._given_vocab._for_speaker(clip.symbols, clip.speaker))

    def number(
        self, clips: Sequence[Clip], prompts: Sequence[Clip]
    ) -> tuple[dict[str, list[str]], list[str]]:
        """Fill in the ids of clips and prompts. Returns the vocabularies and the speakers."""
        new = {clip.speaker for clip in clips if clip.speaker}.difference(self._speakers)
        speakers = [*self._speakers, *sorted(new, key=_natural_order)]
        speaker_ids = {name: index for index, name in enumerate(speakers)}
        for clip in clips:
            clip.speaker_id = speaker_ids.get(clip.speaker or "", 0)
        vocabularies = dict(self._vocabularies)
        if kind := self._text.tokens:
            vocab = self._given_vocab or self._vocab(kind)
            for group in () if self._given_vocab else (clips, prompts):
                vocab = vocab._extended(
                    _union(vocab._for_speaker(clip.symbols, clip.speaker) for clip in group)
                )
            for clip in [*clips, *prompts]:
                clip.token_ids = pack_ids(vocab, vocab._for_speaker(clip.symbols, clip.speaker))
            vocabularies[kind] = list(vocab.symbols)
        if kind == "phones" and any(clip.letters for clip in clips):
            vocab = self._vocab("letters")._extended(_union(clip.letters for clip in clips))
            for clip in clips:
                clip.char_ids = pack_ids(vocab, clip.letters)
            vocabularies["letters"] = list(vocab.symbols)
        return vocabularies, speakers

    def warn_of_odd_ids(self, clips: Sequence[Clip]) -> None:
        """What a user's own vocabulary does that they may not have meant."""
        if not (vocab := self._given_vocab):
            return
        log, counts = logging.getLogger(__name__), Counter[str]()
        for clip in clips:
            counts.update(vocab._for_speaker(clip.symbols, clip.speaker))
        if (first := vocab.symbols[0]) in counts:
            log.warning("%r has id 0, which also pads batches. Use token_mask, or make <pad> line 1.", first)
        if unknown := Counter({symbol: n for symbol, n in counts.items() if symbol not in vocab._index}):
            share = 100 * unknown.total() / counts.total()
            commonest = ", ".join(repr(symbol) for symbol, _ in unknown.most_common(8))
            log.warning("%.3g%% of the tokens become %s, most often %s.", share, UNKNOWN, commonest)

    def _vocab(self, kind: Literal["letters", "phones"]) -> Vocab:
        fresh = Vocab.from_texts([], tokens=kind, normalizer=self._text.normalizer).symbols
        return vocab_of(self._vocabularies.get(kind, fresh), self._text, kind)

    def _for_each_speaker(self, symbols: list[str]) -> list[str]:
        """Ophelia's order: padding, then every phone, speaker by speaker."""
        if self._given_speakers is None:
            raise CorpusError(
                "--vocab with --speaker-phones needs --speakers too, to fix the order of the ids."
            )
        speakers = [name for name in self._speakers if name not in (symbols[0], *_PADDING_NAMES)]
        shared = [symbol for symbol in symbols[1:] if symbol in (EOS, UNKNOWN)]
        phones = [symbol for symbol in symbols[1:] if symbol not in shared]
        if all(phone.endswith(tuple(f"_{name}" for name in speakers)) for phone in phones):
            return symbols
        return [symbols[0], *shared, *(f"{phone}_{name}" for name in speakers for phone in phones)]


def pack_ids(vocab: Vocab, symbols: Sequence[str]) -> bytes:
    """No symbols give no ids, not a lone end token."""
    return np.array(vocab._ids(symbols), "<i4").tobytes() if symbols else b""


def _union(sequences: Iterable[Sequence[str]]) -> set[str]:
    symbols: set[str] = set()
    for sequence in sequences:
        symbols.update(sequence)
    return symbols


def _natural_order(name: str) -> tuple[int, str]:
    """Numbers by value, so that speakers called 0 to 10 get those ids."""
    return (len(name) if name.isdecimal() else 1 << 30, name)


def _continuing(given: Sequence[str], old: Sequence[str], file: str) -> list[str]:
    for index, name in enumerate(old):
        if index >= len(given) or given[index] != name:
            raise CorpusError(
                f"{file} would renumber {name!r}, which has id {index} in the earlier build. "
                f"Put it on line {index + 1}, or build into a new folder."
            )
    return list(given)
