"""build: a source in, a folder laid out like a Hub repository out."""

import errno
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tts_corpus.building.clips.catalogue import Catalogue
from tts_corpus.building.clips.inheritance import check_apart, warn_of_what_stays_behind
from tts_corpus.building.clips.intake import Intake
from tts_corpus.building.clips.lineage import find_lineage, stored_lineage
from tts_corpus.building.clips.probing import with_stored_audio
from tts_corpus.building.description import describe_corpus
from tts_corpus.building.losses import count_changed_tokens, warn_of_losses, warn_of_moves, warn_of_new_codes
from tts_corpus.building.memory import (
    last_build,
    remembered,
    warn_of_missing_options,
    warn_of_missing_recipes,
    with_earlier_names,
)
from tts_corpus.building.shards.previous import Previous, lent_shards
from tts_corpus.building.shards.update import Sharder
from tts_corpus.building.summary import (
    BuildSummary,
    check_publishable,
    first_rows,
    summarise,
)
from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import CorpusError
from tts_corpus.features.chosen import chosen_extractors, codecs_of
from tts_corpus.features.keyed import KeyedExtractor
from tts_corpus.format import folder
from tts_corpus.format.card.render import render_card
from tts_corpus.format.manifest import MANIFEST
from tts_corpus.format.parquet import partial_path
from tts_corpus.format.seals import write_seals
from tts_corpus.options.settings import Settings, load_settings
from tts_corpus.sources.source import Source
from tts_corpus.workers import Workers, local_workers

log = logging.getLogger(__name__)

_FEW_CLIPS = 64  # Fewer are done before a pool has started.


def build(source: Any, output: str | os.PathLike[str], **options: Any) -> BuildSummary:
    """Build ``source`` into the folder ``output``.

    ``source`` is a transcript, a folder, a corpus.toml or any other source of docs/sources.md, or a list of
    sources. ``options`` are the flags of ``tts-corpus build``, with underscores; docs/building.md lists them.
    Building into the same folder again redoes only what changed. Raises CorpusError, and then leaves an
    earlier corpus in that folder as it was.

    >>> build("sample", "out", recipes=["hifigan", "vits"], validation=2).splits
    {'train': 18, 'validation': 2}
    """
    settings, target = load_settings(source, options), Path(output).expanduser().absolute()

    def warn(inherited: Settings) -> None:
        if (target / MANIFEST).is_file():
            warn_of_missing_options(inherited, Reader(target), is_base=False)
        elif settings.options.base:
            warn_of_missing_options(inherited, Reader(settings.options.base), is_base=True)

    return _run(settings, target, warn)


def rebuild(output: Path, given: Mapping[str, Any], forget: Sequence[str]) -> BuildSummary:
    """The last build of ``output`` again, with the options ``given`` and without those to ``forget``."""
    target = output.expanduser().absolute()
    settings = load_settings(*last_build(target, given, forget))

    def warn(inherited: Settings) -> None:
        if (target / MANIFEST).is_file():
            warn_of_missing_recipes(inherited, Reader(target))

    return _run(settings, target, warn)


def _run(settings: Settings, target: Path, warn: Callable[[Settings], None]) -> BuildSummary:
    """``warn`` is given the settings once the sources are open, since a built corpus adds to them."""
    settings = with_earlier_names(settings, target)
    extractors = chosen_extractors(settings)
    if settings.options.dry_run:
        intake = Intake(settings)
        warn(intake.settings)
        return _dry_run(intake.settings, intake, target)
    if extractors and (target / MANIFEST).is_file():
        warn_of_new_codes(Reader(target).manifest, codecs_of(extractors))
    with _explained(target), folder.claim(target) as staging, ExitStack() as stack:
        # The size of the earlier corpus says whether a pool pays, so it can start while the source is read.
        workers = None
        if not settings.options.scheduler and (clips := _earlier_clips(target)) >= _FEW_CLIPS:
            workers = stack.enter_context(_local_workers(settings, clips))
        intake = Intake(settings)
        for corpus in filter(None, (source.built for source in intake.sources)):
            check_apart(corpus, target)
        warn(settings := intake.settings)
        stamps = [own.stamp() for own in intake.sources]
        workers = workers or stack.enter_context(_workers(settings, intake, staging))
        summary = _build(settings, extractors, intake, target, staging, workers)
    if [own.stamp() for own in intake.sources] != stamps:
        log.warning("The transcript changed during the build. The corpus holds it as it was; build again.")
    return summary


def _dry_run(settings: Settings, intake: Intake, target: Path) -> BuildSummary:
    """Every stage before the shards. A source with no audio at all is only shown, since it may be a trial."""
    clips, refusal = 0, None
    rejected = [rejection for source in intake.sources for rejection in source.rejected]
    own = stored_lineage(target) if (target / MANIFEST).is_file() else None
    try:
        lineage = find_lineage(settings.options.base, target, own)
        with _local_workers(settings, intake.size) as workers:
            selection = Catalogue(settings, intake, lineage, workers, None).select({})
        clips, rejected = len(selection.clips), selection.rejected
        if intake.size:
            check_publishable(selection, settings, None)
    except CorpusError as error:
        refusal = str(error)
    return summarise(intake, rejected, clips=clips, preview=first_rows(intake.sources[0]), refusal=refusal)


def _build(
    settings: Settings,
    extractors: Sequence[KeyedExtractor],
    intake: Intake,
    target: Path,
    staging: Path,
    workers: Workers,
) -> BuildSummary:
    previous = Previous(target, staging, workers)
    lineage = find_lineage(settings.options.base, target, previous.lineage)
    catalogue = Catalogue(settings, intake, lineage, workers, staging)
    sharder = Sharder(
        settings, extractors, previous, staging, workers, lent_shards(intake.built) if intake.built else ()
    )
    sharded = None
    while sharded is None:
        selection = catalogue.select(sharder.failed)
        check_publishable(selection, settings, target)
        sharded = sharder.update(catalogue, selection)

    manifest = describe_corpus(settings, catalogue, selection, sharded, lineage, staging)
    locations = {known.shard.path: known.location for known in sharded.shards}
    locations[manifest.index.path] = staging / manifest.index.path
    is_changed = previous.manifest and previous.manifest.index != manifest.index
    tokens_changed = count_changed_tokens(target, selection.clips) if is_changed else 0
    folder.publish(
        target, manifest, locations, render_card(manifest), selection.rejected, remembered(settings, target)
    )

    write_seals(target, ((target / shard.path, shard.xxh3) for shard in manifest.shards))
    if previous.manifest:
        warn_of_losses(previous.manifest, manifest)
    if intake.built:
        warn_of_what_stays_behind(intake.built.manifest, manifest)
    if lineage:
        warn_of_moves(lineage.splits, selection)
    computed = int(np.isin(selection.clips.rows, np.concatenate(sharder.computed)).sum())
    return summarise(
        intake,
        selection.rejected,
        clips=len(selection.clips),
        computed=computed,
        reused=len(selection.clips) - computed,
        seconds=sum(split.seconds for split in manifest.splits.values()),
        splits={name: split.clips for name, split in manifest.splits.items()},
        configs=list(manifest.features),
        tokens_changed=tokens_changed,
    )


def _workers(settings: Settings, intake: Intake, staging: Path) -> AbstractContextManager[Workers]:
    options = settings.options
    if options.scheduler:
        from tts_corpus.cluster import cluster_workers

        paths = [path for source in intake.sources for path in islice(_paths(source), 1)]
        return cluster_workers(options.scheduler, partial_path(staging), paths)
    return _local_workers(settings, intake.size)


def _paths(source: Source) -> Iterator[str]:
    return (path for batch in source.batches() for path in batch["path"].to_pylist() if path)


@contextmanager
def _local_workers(settings: Settings, clips: int) -> Iterator[Workers]:
    is_brief = clips < _FEW_CLIPS and not settings.options.codecs
    with local_workers(settings.options.jobs or (1 if is_brief else None)) as workers:
        workers.prepare(with_stored_audio.__module__)
        yield workers


def _earlier_clips(target: Path) -> int:
    splits = Reader(target).manifest.splits if (target / MANIFEST).is_file() else {}
    return sum(split.clips for split in splits.values())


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
