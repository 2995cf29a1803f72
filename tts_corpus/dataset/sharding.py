"""Bringing the shards on disk up to date with a selection of clips, running only the jobs needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tts_corpus import progress
from tts_corpus.dataset.catalogue import Catalogue, Selection
from tts_corpus.dataset.configs import Config, default_config, prompts_config, recipe_config
from tts_corpus.dataset.filters import too_many_frames
from tts_corpus.dataset.previous import Previous
from tts_corpus.dataset.settings import Settings
from tts_corpus.dataset.shard_job import KnownShard, ShardJob, run_job
from tts_corpus.dataset.shard_plan import Layout, Part, plan_parts
from tts_corpus.errors import Rejection
from tts_corpus.workers import Workers


@dataclass(frozen=True)
class Sharded:
    configs: list[Config]
    parts: list[Part]
    shards: list[KnownShard]


class Sharder:
    """``failed`` collects the clips whose faults showed only when they were decoded."""

    def __init__(self, settings: Settings, previous: Previous, staging: Path, workers: Workers) -> None:
        self._settings, self._staging, self._workers = settings, staging, workers
        self._layout: Layout = previous.layout
        self._by_key: dict[str, KnownShard] = {}
        self._rows: dict[str | None, dict[str, tuple[KnownShard, int]]] = {}
        self._learn(previous.whole_shards())
        self.computed: set[str] = set()
        self.failed: dict[str, Rejection] = {}

    def update(self, catalogue: Catalogue, selection: Selection) -> Sharded | None:
        """None if more clips failed: the selection must then be made again, and most shards will be kept."""
        settings, clips, failures = self._settings, selection.clips, len(self.failed)
        configs = [default_config(clips)]
        for recipe in settings.recipes:
            arrays = [array for array in catalogue.arrays if array.per_token or recipe is settings.recipes[0]]
            configs.append(recipe_config(recipe, clips, arrays))
        parts = plan_parts(clips, self._layout, settings.options.shard_mb)
        self._layout = {(part.split, part.number): [clip.id for clip in part.clips] for part in parts}
        wanted = [(part, configs) for part in parts]
        if selection.prompts:
            configs = [*configs, prompts_config(selection.prompts)]
            wanted.append((Part("test", 0, selection.prompts), configs[-1:]))

        keys: list[str] = []
        jobs = []
        for part, own in wanted:
            keyed = {config.key(part.split, part.number, part.clips): config for config in own}
            keys += keyed
            if missing := [config for key, config in keyed.items() if key not in self._by_key]:
                jobs.append(self._job(part, missing))
        self._run(jobs)
        if len(self.failed) == failures:
            self._filter_by_frames(keys, parts)
        if len(self.failed) > failures:
            return None
        order = {config.name: place for place, config in enumerate(configs)}
        return Sharded(
            configs, parts, sorted((self._by_key[key] for key in keys), key=lambda k: order[k.shard.config])
        )

    def _job(self, part: Part, configs: Sequence[Config]) -> ShardJob:
        reusable = {}
        for config in configs:
            rows = self._rows.get(config.recipe_key, {})
            for clip in part.clips:
                if found := rows.get(clip.sound_key):
                    reusable[config.name, clip.sound_key] = (
                        (found[0].location, found[0].shard.xxh3),
                        found[1],
                    )
        return ShardJob(self._staging, part.split, part.number, part.clips, configs, reusable)

    def _run(self, jobs: Sequence[ShardJob]) -> None:
        if not jobs:
            return
        # A lone job is done here before a worker has imported what it needs.
        workers = self._workers if len(jobs) > 1 or self._settings.options.scheduler else Workers()
        with progress.task("Writing shards", sum(len(job.clips) for job in jobs)) as advance:
            for job, result in zip(jobs, workers.map(run_job, jobs), strict=True):
                self._learn(result.shards)
                self.computed.update(result.computed)
                self.failed.update({rejection.id: rejection for rejection in result.rejected})
                advance(len(job.clips))

    def _filter_by_frames(self, keys: Sequence[str], parts: Sequence[Part]) -> None:
        """Where audio is trimmed, --max-frames can only be applied to the frames as they came out."""
        first, limit = self._settings.recipes[0], self._settings.options.max_frames
        if limit is None:
            return
        shards = (self._by_key[key] for key in keys if self._by_key[key].shard.config == first.name)
        for part, known in zip(parts, shards, strict=True):
            for clip, frames in zip(part.clips, known.num_frames, strict=True):
                if frames > limit:
                    self.failed[clip.id] = clip.rejection("max_frames", too_many_frames(frames, limit, first))

    def _learn(self, shards: Iterable[KnownShard]) -> None:
        for known in shards:
            self._by_key.setdefault(known.shard.key, known)
            if known.shard.recipe_key:
                rows = self._rows.setdefault(known.shard.recipe_key, {})
                rows.update({key: (known, row) for row, key in enumerate(known.sound_keys)})
