"""The configs of a corpus: where each of their columns comes from, and the key that digests a shard."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pyarrow as pa
import xxhash

from tts_corpus.audio.recipe import Recipe
from tts_corpus.building.clips.arrays import array_inputs, array_row
from tts_corpus.building.clips.catalogue import Catalogue, Selection
from tts_corpus.building.clips.table import ClipTable
from tts_corpus.building.shards.reuse import SOUND
from tts_corpus.errors import OptionError
from tts_corpus.features.keyed import KeyedExtractor
from tts_corpus.features.mel import MelExtractor, timed_columns, timed_row
from tts_corpus.format import arrow
from tts_corpus.format.arrow import Row
from tts_corpus.format.columns import COLUMNS, TEXT_COLUMNS, TOKEN_COLUMNS, Column, features_of, named
from tts_corpus.format.manifest import DEFAULT, PROMPTS
from tts_corpus.hashing import digest_values
from tts_corpus.options.settings import Settings

# Raise it whenever the same clips would give other rows, apart from an extractor's columns.
REVISION = 1


@dataclass(frozen=True)
class Derivation:
    """Makes ``columns`` from a clip's ``reads`` and its extracted cells. It is shown nothing else.

    ``settings`` is all else that ``compute`` depends on. A column of local paths, whose name ends in _path,
    is in no key, so ``reads`` must also have the digests of those files.
    """

    columns: Sequence[Column]
    reads: Sequence[str]
    compute: Callable[[Row, Row], Row]
    settings: object = None


@dataclass(frozen=True)
class Config:
    """The ``copied`` columns come from the table of clips as they are, and ``audio`` from the source."""

    name: str
    copied: Sequence[Column]
    extractor: KeyedExtractor | None = None
    derivations: Sequence[Derivation] = ()

    @cached_property
    def columns(self) -> list[Column]:
        extracted = self.extractor.columns if self.extractor else ()
        return [*self.copied, *extracted, *(column for own in self.derivations for column in own.columns)]

    @cached_property
    def has_audio(self) -> bool:
        return any(column.dtype == "audio" for column in self.copied)

    @cached_property
    def inputs(self) -> list[str]:
        """Every column of the table of clips that a row is made from."""
        names = [column.in_clip_table for column in self.copied if column.dtype != "audio"]
        names += ["name", "audio_digest"] * self.has_audio + [*SOUND] * bool(self.extractor)
        return list(dict.fromkeys([*names, *(name for own in self.derivations for name in own.reads)]))

    def key(self, split: str, number: int, clips: pa.Table) -> str:
        settings = [self.extractor and self.extractor.key, *(own.settings for own in self.derivations)]
        head = digest_values(REVISION, self.name, split, number, features_of(self.columns), settings)
        hasher = xxhash.xxh3_128(head.encode())
        for name in self.inputs:
            for part in () if name.endswith("_path") else arrow.content(clips[name]):
                hasher.update(part)
        return hasher.hexdigest()


def plan_configs(
    selection: Selection, catalogue: Catalogue, settings: Settings, others: Sequence[KeyedExtractor] = ()
) -> list[Config]:
    """A config has those columns that any clip has a value for. ``others`` come after the recipes."""
    clips = selection.clips
    stored = [own for own in COLUMNS.values() if own.config and (own.dtype == "audio" or clips.has(own.name))]
    stored += selection.kept
    # Training reads a config of features alone, so kept numbers go there too.
    numbers = [own for own in selection.kept if own.dtype != "string"]
    shared = [COLUMNS["id"], *(own for own in stored if own.config == "features" or own in numbers)]
    configs = [Config(DEFAULT, [own for own in stored if own.config == DEFAULT])]
    for recipe in settings.recipes:
        mel = MelExtractor(recipe, trimmed=clips.has("span"))
        derivations = _timed(mel) if clips.has("token_ends") else []
        derivations += _arrays(recipe, catalogue, is_first=recipe is settings.recipes[0])
        configs.append(Config(recipe.name, shared, mel, derivations))
    for extractor in others:
        if taken := {own.name for own in extractor.columns} & {own.name for own in stored}:
            raise OptionError(
                f"The extractor {extractor.name} has a column {min(taken)}, and so has the source. "
                "Rename the extractor's."
            )
        configs.append(Config(extractor.name, shared, extractor))
    return configs


def prompts_config(prompts: ClipTable) -> Config:
    return Config(
        PROMPTS, [*named("id"), *(own for own in TEXT_COLUMNS if prompts.has(own.name)), *TOKEN_COLUMNS]
    )


def _timed(mel: MelExtractor) -> list[Derivation]:
    columns = timed_columns([column.name for column in mel.columns])
    return [Derivation(columns, ["token_ends", "span", "num_tokens"], partial(timed_row, mel.recipe))]


def _arrays(recipe: Recipe, catalogue: Catalogue, is_first: bool) -> list[Derivation]:
    """Arrays that count frames go with the first recipe only."""
    eos = catalogue.text.eos
    return [
        Derivation(spec.columns, array_inputs(spec), partial(array_row, spec, recipe, eos), eos)
        for spec in catalogue.arrays
        if spec.per_token or is_first
    ]
