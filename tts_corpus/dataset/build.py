"""build: a source in, a folder laid out like a Hub repository out."""

import errno
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from tts_corpus.dataset import folder
from tts_corpus.dataset.card import render_card
from tts_corpus.dataset.catalogue import Catalogue, Selection, open_source
from tts_corpus.dataset.clip import Clip
from tts_corpus.dataset.index import write_index
from tts_corpus.dataset.lineage import Lineage, find_lineage
from tts_corpus.dataset.losses import warn_of_losses, warn_of_moves
from tts_corpus.dataset.manifest import SPLITS, CardText, Manifest, SplitSummary
from tts_corpus.dataset.previous import Previous
from tts_corpus.dataset.seals import write_seals
from tts_corpus.dataset.settings import Settings, load_settings
from tts_corpus.dataset.sharding import Sharded, Sharder
from tts_corpus.dataset.splits import we_choose
from tts_corpus.dataset.statistics import recipe_statistics
from tts_corpus.dataset.summary import (
    BuildSummary,
    check_publishable,
    count_reasons,
    preview,
    summarise,
)
from tts_corpus.errors import CorpusError
from tts_corpus.transcripts.source import Source
from tts_corpus.workers import Workers, local_workers

log = logging.getLogger(__name__)

_FEW_CLIPS = 64  # Fewer are done before a pool has started.


def build(source: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any) -> BuildSummary:
    """Build ``source`` (a transcript, its folder or a corpus.toml) into the folder ``output``.

    ``options`` are the flags of ``tts-corpus build``, with underscores; docs/building.md lists them.
    Building into the same folder again redoes only what changed. Raises CorpusError, and then leaves an
    earlier corpus in that folder as it was.

    >>> build("sample", "out", recipes=["hifigan", "vits"], validation=2).splits
    {'train': 18, 'validation': 2}
    """
    settings = load_settings(source, options)
    if settings.options.dry_run:
        return preview(open_source(settings))
    target = Path(output).expanduser().absolute()
    with _explained(target), folder.claim(target) as staging:
        found = open_source(settings)
        stamps = _stamps(found)
        with _workers(settings, found, staging) as workers:
            summary = _build(settings, found, target, staging, workers)
    if _stamps(found) != stamps:
        log.warning("The transcript changed during the build. The corpus holds it as it was; build again.")
    return summary


def _build(settings: Settings, source: Source, target: Path, staging: Path, workers: Workers) -> BuildSummary:
    previous = Previous(target, staging, workers)
    lineage = find_lineage(settings.options.base, previous.manifest, previous.splits)
    catalogue = Catalogue(settings, source, lineage, workers)
    sharder = Sharder(settings, previous, staging, workers)
    sharded = None
    while sharded is None:
        selection = catalogue.select(sharder.failed)
        check_publishable(selection.clips, selection.rejected, settings, target)
        sharded = sharder.update(catalogue, selection)

    manifest = _manifest(settings, catalogue, selection, sharded, lineage, staging)
    locations = {known.shard.path: known.location for known in sharded.shards}
    locations[manifest.index.path] = staging / manifest.index.path
    folder.publish(target, manifest, locations, render_card(manifest), selection.rejected)

    write_seals(target, ((target / shard.path, shard.xxh3) for shard in manifest.shards))
    if previous.manifest:
        warn_of_losses(previous.manifest, manifest)
    if lineage:
        warn_of_moves(lineage.splits, selection.clips)
    computed = sum(clip.id in sharder.computed for clip in selection.clips)
    return summarise(
        source,
        selection.rejected,
        clips=len(selection.clips),
        computed=computed,
        reused=len(selection.clips) - computed,
        seconds=sum(split.seconds for split in manifest.splits.values()),
        splits={name: split.clips for name, split in manifest.splits.items()},
        configs=list(manifest.features),
    )


def _stamps(source: Source) -> list[int]:
    return [each.path.stat().st_ctime_ns for each in source.transcripts.values() if each.path.is_file()]


def _workers(settings: Settings, source: Source, staging: Path) -> AbstractContextManager[Workers]:
    options = settings.options
    if options.scheduler:
        from tts_corpus.dataset.cluster import cluster_workers

        return cluster_workers(options.scheduler, staging, [found.path for found in source.recordings[:1]])
    return local_workers(options.jobs or (1 if len(source.recordings) < _FEW_CLIPS else None))


def _manifest(
    settings: Settings,
    catalogue: Catalogue,
    selection: Selection,
    sharded: Sharded,
    lineage: Lineage | None,
    staging: Path,
) -> Manifest:
    clips = selection.clips
    features = {config.name: config.features for config in sharded.configs}
    by_recipe = {r.name: [k for k in sharded.shards if k.shard.config == r.name] for r in settings.recipes}
    frames = {name: [n for known in own for n in known.num_frames] for name, own in by_recipe.items()}
    statistics = {
        name: recipe_statistics(
            (known.location for known in own if known.shard.split == "train"), features[name]
        )
        for name, own in by_recipe.items()
    }
    by_split = {split: [clip for clip in clips if clip.split == split] for split in SPLITS}
    present = {clip.id for clip in clips}
    remembered = catalogue.earlier_splits if we_choose(catalogue.split_rules) else {}
    return Manifest(
        settings=catalogue.text,
        split_rules=catalogue.split_rules,
        recipes={recipe.name: recipe for recipe in settings.recipes},
        vocabularies=selection.vocabularies,
        speakers=selection.speakers,
        splits={split: _split_summary(own) for split, own in by_split.items() if own},
        languages=sorted({clip.language for clip in clips if clip.language}),
        rejected=count_reasons(selection.rejected),
        statistics={name: found for name, found in statistics.items() if found},
        card=settings.card or (lineage.manifest.card if lineage else CardText()),
        features=features,
        index=write_index(staging, sharded.parts, frames),
        shards=[known.shard for known in sharded.shards],
        former_splits={clip: split for clip, split in sorted(remembered.items()) if clip not in present},
    )


def _split_summary(clips: Sequence[Clip]) -> SplitSummary:
    seconds = round(sum(clip.seconds for clip in clips), 3)
    return SplitSummary(len(clips), seconds, len({clip.speaker for clip in clips}))


@contextmanager
def _explained(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise CorpusError(
                f"No space is left for {target} ({error.strerror}). Nothing is lost: an earlier corpus there "
                "is whole and finished shards are kept. Free some space and run the same command again."
            ) from error
        raise CorpusError(
            f"Cannot build {target}: {error}. Mend that and run the same command again."
        ) from error
