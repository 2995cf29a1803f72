"""build: a source in, a folder laid out like a Hub repository out."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tts_corpus.building.clips.catalogue import Catalogue
from tts_corpus.building.clips.lineage import find_lineage
from tts_corpus.building.description import describe_corpus
from tts_corpus.building.losses import warn_of_losses, warn_of_moves
from tts_corpus.building.shards.previous import Previous
from tts_corpus.building.shards.update import Sharder
from tts_corpus.building.summary import (
    BuildSummary,
    check_publishable,
    preview,
    summarise,
)
from tts_corpus.errors import CorpusError
from tts_corpus.format import folder
from tts_corpus.format.card.render import render_card
from tts_corpus.format.parquet import partial_path
from tts_corpus.format.seals import write_seals
from tts_corpus.options.settings import Settings, load_settings
from tts_corpus.sources.kinds import open_source
from tts_corpus.sources.source import Source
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
        return preview(open_source(settings.source, settings.options))
    target = Path(output).expanduser().absolute()
    with _explained(target), folder.claim(target) as staging:
        found = open_source(settings.source, settings.options)
        stamp = found.stamp()
        with _workers(settings, found, staging) as workers:
            summary = _build(settings, found, target, staging, workers)
    if found.stamp() != stamp:
        log.warning("The transcript changed during the build. The corpus holds it as it was; build again.")
    return summary


def _build(settings: Settings, source: Source, target: Path, staging: Path, workers: Workers) -> BuildSummary:
    previous = Previous(target, staging, workers)
    lineage = find_lineage(settings.options.base, previous.manifest, previous.splits)
    catalogue = Catalogue(settings, source, lineage, workers, staging)
    sharder = Sharder(settings, previous, staging, workers)
    sharded = None
    while sharded is None:
        selection = catalogue.select(sharder.failed)
        check_publishable(selection, settings, target)
        sharded = sharder.update(catalogue, selection)

    manifest = describe_corpus(settings, catalogue, selection, sharded, lineage, staging)
    locations = {known.shard.path: known.location for known in sharded.shards}
    locations[manifest.index.path] = staging / manifest.index.path
    folder.publish(target, manifest, locations, render_card(manifest), selection.rejected)

    write_seals(target, ((target / shard.path, shard.xxh3) for shard in manifest.shards))
    if previous.manifest:
        warn_of_losses(previous.manifest, manifest)
    if lineage:
        warn_of_moves(lineage.splits, selection)
    computed = int(np.isin(selection.clips.rows, np.concatenate(sharder.computed)).sum())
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


def _workers(settings: Settings, source: Source, staging: Path) -> AbstractContextManager[Workers]:
    options = settings.options
    if options.scheduler:
        from tts_corpus.cluster import cluster_workers

        paths = (path for batch in source.batches() for path in batch["path"].to_pylist() if path)
        return cluster_workers(options.scheduler, partial_path(staging), list(islice(paths, 1)))
    return local_workers(options.jobs or (1 if source.size < _FEW_CLIPS else None))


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
