"""Corpus: a built corpus, in a folder or on the Hub."""

import glob
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tts_corpus.alignment.pauses import is_mark
from tts_corpus.audio.recipe import Recipe
from tts_corpus.dataset.encoding import like_labels, pronounce, vocab_of
from tts_corpus.dataset.manifest import (
    DEFAULT,
    MANIFEST,
    PROMPTS,
    Shard,
    StoredFile,
    TextSettings,
    read_manifest,
)
from tts_corpus.dataset.provenance import noted
from tts_corpus.dataset.store import open_store
from tts_corpus.errors import ClipError, CorpusError, OptionError
from tts_corpus.text.normalize import normalize_all
from tts_corpus.text.vocab import Vocab

if TYPE_CHECKING:
    import pyarrow as pa


class Corpus:
    """``location`` is a built folder, ``org/name`` or ``org/name@version``. Raises CorpusError otherwise.

    >>> Corpus("out").load("train", recipe="hifigan")[0]["num_frames"]
    243
    """

    def __init__(self, location: str | os.PathLike[str], *, revision: str | None = None) -> None:
        self._location = str(location)
        self._store = open_store(location, revision)
        self._manifest = read_manifest(self._store.fetch([MANIFEST])[0])

    def __repr__(self) -> str:
        return f"Corpus({self._location!r}, splits={self.splits}, recipes={list(self.recipes)})"

    @property
    def splits(self) -> dict[str, int]:
        """The number of clips in each split."""
        return {name: split.clips for name, split in self._manifest.splits.items()}

    @property
    def recipes(self) -> dict[str, Recipe]:
        """Each recipe by name, with the settings that it was built with."""
        return dict(self._manifest.recipes)

    @property
    def speakers(self) -> list[str]:
        """Speaker names by id; empty where the transcript names none."""
        return list(self._manifest.speakers)

    @property
    def statistics(self) -> dict[str, Any]:
        """Mean, std, min and max of pitch and energy in the training split, by recipe and column."""
        return self._manifest.statistics

    @cached_property
    def vocab(self) -> Vocab:
        """The vocabulary of ``token_ids``. Raises CorpusError for a corpus of audio alone."""
        text = self._manifest.settings
        if text.tokens is None:
            raise CorpusError(f"{self._location} holds audio without text, so it has no vocabulary.")
        return vocab_of(self._manifest.vocabularies[text.tokens], text, text.tokens)

    @cached_property
    def char_vocab(self) -> Vocab:
        """The vocabulary of letters: that of ``char_ids`` where the tokens are phones."""
        if "letters" not in self._manifest.vocabularies:
            raise CorpusError(f"{self._location} has no text, so it has no vocabulary of letters.")
        return vocab_of(self._manifest.vocabularies["letters"], self._manifest.settings, "letters")

    def load(
        self,
        split: str = "train",
        *,
        recipe: str | Recipe | None = None,
        audio: bool = False,
        streaming: bool = False,
    ) -> Any:
        """One split as a ``datasets.Dataset``, or as an ``IterableDataset`` when streaming.

        With no ``recipe``, the rows are those of the default config: audio and text. With one, they are its
        token ids and features, and ``audio=True`` adds the default columns. Nothing else is downloaded.
        """
        name = recipe.name if isinstance(recipe, Recipe) else recipe or DEFAULT
        rows = self._load(name, split, audio, streaming)
        if name in self.recipes:
            rows.info.description = noted("", self.recipes[name])
        return rows

    def _load(self, name: str, split: str, audio: bool, streaming: bool) -> Any:
        from datasets import Features, concatenate_datasets

        if not audio or name == DEFAULT:
            return self._dataset(name, split, streaming)
        if name == PROMPTS:
            raise OptionError("Prompts have no audio.")
        if streaming:
            from tts_corpus.dataset.streaming import joined_stream

            urls = (
                [self._store.url(s.path) for s in self._shards(config, split)] for config in (name, DEFAULT)
            )
            pairs = list(zip(*urls, strict=True))
            features = self._manifest.features
            return joined_stream(pairs, Features.from_dict(features[name] | features[DEFAULT]), split)
        rows, recordings = self._dataset(name, split, False), self._dataset(DEFAULT, split, False)
        if not rows.data.column("id").equals(recordings.data.column("id")):
            raise CorpusError(f"The configs of {self._location} hold different clips. Run tts-corpus verify.")
        return concatenate_datasets([rows, recordings.remove_columns("id")], axis=1)

    def encode(
        self,
        text: str,
        *,
        speaker: str | None = None,
        g2p: str | None = None,
        language: str | None = None,
        lexicon: str | os.PathLike[str] | None = None,
    ) -> list[int]:
        """The token ids that training saw for such a text. Raises CorpusError for an unknown symbol.

        Where the transcript gave the phones, ``text`` is phones with spaces between them, unless ``g2p``
        names a back end to make them. ``speaker`` matters only with speaker-dependent phones.
        """
        if not isinstance(text, str):
            raise OptionError(f"encode takes one string, not a {type(text).__name__}.")
        vocab, settings = self.vocab, self._encoding_settings(g2p, language, lexicon)
        symbols: Sequence[str]
        if settings.g2p:
            (found,) = pronounce([text], [None], settings)
            if isinstance(found, ClipError):
                raise found
            symbols = found
        elif settings.spelled:
            symbols = normalize_all([text], settings.normalizer)[0].lower()
        elif vocab.tokens == "letters":
            return vocab.encode(text, speaker=speaker)
        else:
            symbols = text.strip().removeprefix("{").removesuffix("}").split()
            known = [symbol in vocab._index for symbol in vocab._for_speaker(symbols, speaker)]
            if not all(known) and not (vocab.unknown and any(known)):
                raise CorpusError(
                    f"This corpus's tokens are phones that came with it, and {symbols[known.index(False)]!r} "
                    "is none of them. Give phones with spaces between them, or a text and --g2p."
                )
            return vocab.encode(symbols, speaker=speaker)
        plain = {symbol.removesuffix(f"_{speaker}") for symbol in vocab.symbols}
        sounds = {symbol for symbol in symbols if not is_mark(symbol)}
        if not self._manifest.settings.g2p and settings.g2p and len(sounds - plain) > len(sounds) / 2:
            raise CorpusError(
                f"{settings.g2p} writes another set of phones ({' '.join(sorted(sounds)[:5])}) than this "
                f"corpus has ({' '.join(vocab.symbols[-5:])}). Make phones with the tool or the dictionary "
                "that made the corpus's, and give them without --g2p."
            )
        # A transcript's own phones may or may not be in the style of our G2P, with its marks.
        if not settings.marks or not (self._manifest.settings.g2p or "<_START_>" in plain):
            symbols = like_labels(symbols, plain, edges=not settings.trim_pauses)
        return vocab.encode(symbols, speaker=speaker)

    def _encoding_settings(
        self, g2p: str | None, language: str | None, lexicon: str | os.PathLike[str] | None
    ) -> TextSettings:
        from tts_corpus.dataset.symbols import lexicon_of

        stored, languages = self._manifest.settings, self._manifest.languages
        if not (g2p or stored.g2p):
            return stored
        if stored.tokens == "letters":
            raise OptionError("The tokens of this corpus are letters, so it takes no G2P.")
        from tts_corpus.text.g2p import backend_version

        if not (language or stored.language) and len(languages) > 1:
            raise OptionError(f"This corpus has several languages. Choose one of: {', '.join(languages)}.")
        version = backend_version(g2p or str(stored.g2p))
        if stored.g2p_version not in (None, version):
            logging.getLogger(__name__).warning(
                "The corpus was built with %s and this is %s, so some phones may differ.",
                stored.g2p_version,
                version,
            )
        return replace(
            stored,
            g2p=g2p or stored.g2p,
            language=language or stored.language or next(iter(languages), None),
            lexicon=stored.lexicon | lexicon_of(Path(lexicon) if lexicon else None),
        )

    def _shards(self, config: str, split: str | None) -> list[Shard]:
        """The shards of one split, or of all. Raises OptionError that lists the choices."""
        if config not in self._manifest.features:
            built = ", ".join(name for name in self._manifest.features if name != DEFAULT)
            raise OptionError(f"{self._location} has no recipe {config!r}. It has: {built}.")
        if not (shards := self._manifest.shards_of(config, split)):
            splits = ", ".join(dict.fromkeys(shard.split for shard in self._manifest.shards_of(config)))
            raise OptionError(f"{self._location} has no split {split!r} in {config}. It has: {splits}.")
        return shards

    def _fetch(self, files: Sequence[StoredFile]) -> list[Path]:
        paths = self._store.fetch([file.path for file in files])
        for file, path in zip(files, paths, strict=True):
            if path.stat().st_size != file.bytes:
                raise self._damaged(file)
        return paths

    def _damaged(self, file: StoredFile) -> CorpusError:
        return CorpusError(
            f"{file.path} of {self._location} is damaged. Run tts-corpus verify, then build again."
        )

    def _dataset(self, config: str, split: str, streaming: bool) -> Any:
        from datasets import Features
        from datasets.exceptions import DatasetGenerationError
        from datasets.io.parquet import ParquetDatasetReader

        shards = self._shards(config, split)
        places = (
            [self._store.url(s.path) for s in shards] if streaming else list(map(str, self._fetch(shards)))
        )
        patterns = [place if "://" in place else glob.escape(place) for place in places]
        features = Features.from_dict(self._manifest.features[config])
        try:
            return ParquetDatasetReader(
                {split: patterns}, split=split, features=features, streaming=streaming
            ).read()
        except DatasetGenerationError as error:
            raise CorpusError(
                f"Cannot load {self._location}: {error.__cause__}. Run tts-corpus verify."
            ) from error

    def _index(self, columns: Sequence[str] | None = None) -> "pa.Table":
        """The table of clips that dataset/index.py describes."""
        import pyarrow as pa

        return pa.concat_tables(self._read(self._manifest.index, columns))

    def _tables(
        self, config: str, split: str | None, columns: Sequence[str] | None = None
    ) -> Iterator["pa.Table"]:
        """Row groups straight from the shards, one in memory at a time and with no copy in any cache."""
        for shard in self._shards(config, split):
            yield from self._read(shard, columns)

    def _read(self, file: StoredFile, columns: Sequence[str] | None) -> Iterator["pa.Table"]:
        import pyarrow as pa
        import pyarrow.parquet as pq

        (path,) = self._fetch([file])
        try:
            with pq.ParquetFile(path) as parquet:
                for group in range(parquet.num_row_groups):
                    yield parquet.read_row_group(group, columns and list(columns))
        except (pa.ArrowInvalid, OSError) as error:
            raise self._damaged(file) from error
