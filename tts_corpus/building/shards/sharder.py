"""Bringing the shards on disk up to date with a selection of clips, running only the jobs needed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.pitch import RANGE_REVISION
from tts_corpus.audio.recipe import Recipe
from tts_corpus.audio.waveform import ADJUSTED_BY
from tts_corpus.building.extractors import check_pitch
from tts_corpus.building.shards.job import (
    Config,
    Derivation,
    ShardJob,
    derived_durations,
    job_inputs,
    run_job,
)
from tts_corpus.building.shards.plan import Layout, ShardPlan, plan_shards
from tts_corpus.building.shards.previous import FOUND_BY, KnownShard, Previous, Reusable, StoredRow
from tts_corpus.clips.arrays import array_inputs, array_row
from tts_corpus.clips.catalogue import Catalogue, Selection, check_frames
from tts_corpus.clips.probing import cut_missing
from tts_corpus.clips.table import ClipTable, Places
from tts_corpus.corpus import arrow
from tts_corpus.corpus.columns import COLUMNS, TEXT_COLUMNS, TOKEN_COLUMNS, named
from tts_corpus.corpus.manifest import DEFAULT, PROMPTS
from tts_corpus.features.keyed import KeyedExtractor
from tts_corpus.features.mel import MelExtractor, bounded_pitch, timed_columns
from tts_corpus.options.settings import Settings
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import ClipError, OptionError, Rejection
from tts_corpus.runtime.workers import Workers

# The clips that a plan counts in, the plan, and the configs to write.
Work = tuple[ClipTable, ShardPlan, Sequence[Config]]

# Workers then finish within a few percent of each other.
_JOBS_A_WORKER = 32
_LEAST_SECONDS, _MOST_SECONDS = 10, 300
_ENOUGH_SHARDS_A_WORKER = 8  # With more, the wait for the last one costs less than copying all features.


@dataclass(frozen=True)
class Sharded:
    configs: list[Config]
    plans: list[ShardPlan]
    shards: list[KnownShard]


class Sharder:
    """``computed`` and ``failed`` name clips by their number in ``ClipTable.rows``.

    The failed ones are those whose faults showed only when they were decoded.
    """

    def __init__(
        self,
        settings: Settings,
        extractors: Sequence[KeyedExtractor],
        previous: Previous,
        staging: Path,
        workers: Workers,
        lent: Sequence[KnownShard] = (),
    ) -> None:
        """Features are also copied from the shards of another corpus that are ``lent``."""
        self._extractors, self._lent = extractors, lent
        self._settings, self._staging, self._workers = settings, staging, workers
        self._layout: Layout = previous.layout
        self._by_key = {known.shard.key: known for known in previous.whole_shards()}
        self._audio = Reusable(known for known in self._by_key.values() if known.shard.config == DEFAULT)
        self.computed: list[Places] = [np.zeros(0, np.int32)]
        self.failed: dict[int, Rejection] = {}

    def update(self, catalogue: Catalogue, selection: Selection) -> Sharded | None:
        """None if more clips failed: the selection must then be made again, and most shards will be kept."""
        clips, prompts, failures = selection.clips, selection.prompts, len(self.failed)
        configs = plan_configs(selection, catalogue, self._settings, self._extractors)
        plans = plan_shards(clips, selection.splits, self._layout, self._settings.options.shard_mb)
        wanted: list[Work] = [(clips, plan, configs) for plan in plans]
        if prompts:
            configs = [*configs, prompts_config(prompts)]
            wanted.append((prompts, ShardPlan("test", 0, np.arange(len(prompts))), configs[-1:]))

        keys: list[str] = []
        work: list[Work] = []
        for table, plan, needed in wanted:
            inputs = table.read((name for config in needed for name in config.inputs), plan.places)
            keyed = {config.key(plan.split, plan.number, inputs): config for config in needed}
            keys += keyed
            if missing := [config for key, config in keyed.items() if key not in self._by_key]:
                work.append((table, plan, missing))
        for extractor in [*self._unevenly_shared(configs, work), *self._extractors]:
            self._compute_ahead(extractor, clips, work)
        if len(self.failed) == failures:
            self._run(work, "Writing shards")
        if len(self.failed) == failures:
            order = {config.name: place for place, config in enumerate(configs)}
            shards = sorted((self._by_key[key] for key in keys), key=lambda known: order[known.shard.config])
            self._filter_by_frames(clips, plans, shards)
            if len(self.failed) == failures:
                return Sharded(configs, plans, shards)
        self._layout = {(plan.split, plan.number): clips.read(["id"], plan.places)["id"] for plan in plans}
        return None

    def _unevenly_shared(self, configs: Sequence[Config], work: Sequence[Work]) -> list[KeyedExtractor]:
        """The recipes with pitch, if the shards are so few that workers would wait long for the last one."""
        if self._workers.count == 1 or len(work) >= self._workers.count * _ENOUGH_SHARDS_A_WORKER:
            return []
        mels = (config.extractor for config in configs if isinstance(config.extractor, MelExtractor))
        return [mel for mel in mels if mel.recipe.store_pitch]

    def _compute_ahead(self, extractor: KeyedExtractor, clips: ClipTable, work: Sequence[Work]) -> None:
        made = self._made_by(extractor.key)
        lacking = [
            plan.places[[found is None for found in made.find(clips.read(FOUND_BY, plan.places))]]
            for _, plan, configs in work
            if any(config.extractor is extractor for config in configs)
        ]
        if any(map(len, lacking)):
            places = np.concatenate(lacking)
            seconds = arrow.numbers(clips.read(["seconds"], places)["seconds"])
            extractor.prepare(float(seconds.max()))
            plans = small_plans(places, seconds, self._workers.count)
            bare = [Config(extractor.name, named("id"), extractor)]
            title, here = f"Computing {extractor.name}", extractor.device == "cuda"
            self._run([(clips, plan, bare) for plan in plans], title, in_this_process=here)

    def _made_by(self, key: str) -> Reusable:
        return Reusable(
            known for known in [*self._lent, *self._by_key.values()] if known.shard.recipe_key == key
        )

    def _stored_audio(self, table: ClipTable, places: Places) -> list[StoredRow | None]:
        """Where a shard has the files that we made, since making them again takes far longer than copying."""
        is_recoded = table.read(["is_recoded"], places)["is_recoded"].to_pylist()
        if not any(is_recoded):
            return [None] * len(places)
        found = self._audio.find(table.read(FOUND_BY, places))
        return [row if is_ours else None for row, is_ours in zip(found, is_recoded, strict=True)]

    def _unstored(self, table: ClipTable, places: Places) -> Places:
        return places[[row is None for row in self._stored_audio(table, places)]]

    def _jobs(self, work: Sequence[Work]) -> Iterator[ShardJob]:
        made_by = cache(self._made_by)
        for table, plan, configs in work:
            clips = table.read([*job_inputs(configs), *FOUND_BY], plan.places)
            reusable = {
                config.name: made_by(config.extractor.key).find(clips)
                for config in configs
                if config.extractor
            }
            audio = self._stored_audio(table, plan.places)
            yield ShardJob(self._staging, plan.split, plan.number, clips, configs, reusable, audio)

    def _run(self, work: Sequence[Work], title: str, *, in_this_process: bool = False) -> None:
        if not work:
            return
        unstored = ((table, self._unstored(table, plan.places)) for table, plan, _ in work)
        cut_missing([(table, places) for table, places in unstored if len(places)], self._workers)
        workers = Workers() if in_this_process else self._workers.unless(len(work) == 1)
        with progress.task(title, sum(len(plan.places) for _, plan, _ in work)) as advance:
            for (table, plan, _), result in zip(work, workers.map(run_job, self._jobs(work)), strict=True):
                rows = table.rows[plan.places]
                self._by_key.update({known.shard.key: known for known in result.shards})
                self.computed.append(rows[result.computed])
                self.failed.update(
                    {int(rows[place]): rejection for place, rejection in result.rejected.items()}
                )
                advance(len(rows))

    def _filter_by_frames(self, clips: ClipTable, plans: list[ShardPlan], shards: list[KnownShard]) -> None:
        """Where audio is trimmed, --max-frames can only be applied to the frames as they came out."""
        first, limit = self._settings.recipes[0], self._settings.options.max_frames
        of_first = (known for known in shards if known.shard.config == first.name)
        for plan, known in zip(plans, of_first, strict=True) if limit else ():
            for place, frames in zip(plan.places, known.num_frames.tolist(), strict=True):
                try:
                    check_frames(frames, limit, first)
                except ClipError as error:
                    (rejection,) = clips.rejections(np.array([place]), error.reason, error.detail)
                    self.failed[int(clips.rows[place])] = rejection


def plan_configs(
    selection: Selection, catalogue: Catalogue, settings: Settings, others: Sequence[KeyedExtractor] = ()
) -> list[Config]:
    """A config has those columns that any clip has a value for. ``others`` come after the recipes."""
    check_pitch(settings)  # A corpus that is a source may have brought the recipe.
    clips = selection.clips
    stored = [
        column
        for column in COLUMNS.values()
        if column.config and (column.dtype == "audio" or clips.has(column.name))
    ]
    stored += selection.kept
    # Training reads a config of features alone, so kept numbers go there too.
    numbers = [column for column in selection.kept if column.dtype != "string"]
    shared = [
        COLUMNS["id"],
        *(column for column in stored if column.config == "features" or column in numbers),
    ]
    default = [column for column in stored if column.config == DEFAULT or column.name == "speaker_id"]
    configs = [Config(DEFAULT, default)]
    for recipe in settings.recipes:
        mel = MelExtractor(recipe, adjusted=any(map(clips.has, ["span", *ADJUSTED_BY])))
        derivations = [
            Derivation((), (), partial(bounded_pitch, recipe), RANGE_REVISION)
        ] * recipe.store_pitch
        derivations += _timed(mel) if clips.has("token_ends") else []
        derivations += _arrays(recipe, catalogue, is_first=recipe is settings.recipes[0])
        configs.append(Config(recipe.name, shared, mel, derivations))
    for extractor in others:
        if taken := {column.name for column in extractor.columns} & {column.name for column in stored}:
            raise OptionError(
                f"The extractor {extractor.name} has a column {min(taken)}, and so has the source. "
                "Rename the extractor's."
            )
        configs.append(Config(extractor.name, shared, extractor))
    return configs


def prompts_config(prompts: ClipTable) -> Config:
    return Config(
        PROMPTS,
        [*named("id"), *(column for column in TEXT_COLUMNS if prompts.has(column.name)), *TOKEN_COLUMNS],
    )


def _timed(mel: MelExtractor) -> list[Derivation]:
    columns = timed_columns([column.name for column in mel.columns])
    return [Derivation(columns, ["token_ends", "span", "num_tokens"], partial(derived_durations, mel.recipe))]


def _arrays(recipe: Recipe, catalogue: Catalogue, is_first: bool) -> list[Derivation]:
    """Arrays that count frames go with the first recipe only."""
    eos = catalogue.text.eos
    return [
        Derivation(spec.columns, array_inputs(spec), partial(array_row, spec, recipe, eos), eos)
        for spec in catalogue.arrays
        if spec.per_token or is_first
    ]


def small_plans(places: Places, seconds: NDArray[np.float64], workers: int) -> list[ShardPlan]:
    """Their shards are in no manifest, so they go with the rest of the staging folder."""
    size = np.clip(seconds.sum() / (workers * _JOBS_A_WORKER), _LEAST_SECONDS, _MOST_SECONDS)
    edges = np.flatnonzero(np.diff((np.cumsum(seconds) - seconds) // size)) + 1
    return [ShardPlan("train", number, part) for number, part in enumerate(np.split(places, edges))]
