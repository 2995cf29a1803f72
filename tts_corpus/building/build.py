"""build: a source in, a folder laid out like a Hub repository out."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tts_corpus.building.best import BestClips
from tts_corpus.building.description import describe_corpus, review_record
from tts_corpus.building.extractors import chosen_extractors, codecs_of
from tts_corpus.building.for_trainer import audit_and_export, suited, suited_to_recordings, suited_to_sources
from tts_corpus.building.overwriting import check_settings_kept, lost_clips, warn_of_base_settings
from tts_corpus.building.recordings import cut_into_project, find_long_recordings
from tts_corpus.building.shards.previous import Previous, lent_shards
from tts_corpus.building.shards.sharder import Sharded, Sharder
from tts_corpus.building.summary import (
    BuildSummary,
    check_publishable,
    first_rows,
    summarise,
    summarise_build,
    summarise_voices,
    warn_of_changes,
    warn_of_new_codes,
)
from tts_corpus.clips.catalogue import Catalogue, Failures, Selection
from tts_corpus.clips.freshness import contents_of, silently
from tts_corpus.clips.intake import Intake, check_apart, with_earlier_normalizer
from tts_corpus.clips.known_files import KnownFiles
from tts_corpus.clips.lineage import EarlierClips, Lineage, find_lineage, stored_lineage
from tts_corpus.clips.probing import with_stored_audio
from tts_corpus.corpus import folder
from tts_corpus.corpus.card.render import render_card
from tts_corpus.corpus.copies import remember_shapes
from tts_corpus.corpus.manifest import MANIFEST, Manifest
from tts_corpus.corpus.reader import Reader
from tts_corpus.corpus.unchanged_shards import write_seals
from tts_corpus.cutting.summary import CutSummary
from tts_corpus.features.mel import warm_up
from tts_corpus.options.groups import Options
from tts_corpus.options.keywords import with_keywords
from tts_corpus.options.parsing import normalised
from tts_corpus.options.settings import Settings, load_settings, with_suited
from tts_corpus.options.sources import settings_file
from tts_corpus.project import ALIGNMENTS
from tts_corpus.project.settings import (
    SETTINGS,
    LastBuild,
    as_words,
    last_build,
    options_to_forget,
    place_of,
    project_files,
    recall,
    with_earlier_names,
)
from tts_corpus.runtime import shell
from tts_corpus.runtime.cluster import command_workers
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.files import explaining_write_errors, is_same_place
from tts_corpus.runtime.owned import OwnedFolder
from tts_corpus.runtime.scratch import sharing_scratch_space
from tts_corpus.runtime.workers import Workers, local_workers, one_pool
from tts_corpus.text.languages import answered_by

log = logging.getLogger(__name__)

_FEW_CLIPS = 64  # Fewer are done before a pool has started.
_MANY_CLIPS = 500  # Fewer may fit in one shard, which needs no worker.
_AFTER_A_FULL_DISK = (
    "Nothing is lost: an earlier corpus there is whole and finished shards are kept. Free some space"
)


@dataclass(frozen=True)
class _Request:
    """What to build and where, what that folder remembers, and the ``command`` that asks for it."""

    settings: Settings
    target: Path
    last: LastBuild | None
    command: str
    is_repeat: bool = False
    forget: Sequence[str] = ()

    @cached_property
    def earlier(self) -> Reader | None:
        """The corpus that the folder holds."""
        return Reader(self.target) if (self.target / MANIFEST).is_file() else None


@with_keywords(Options)
def build(source: Any, output: str | os.PathLike[str], **options: Any) -> BuildSummary:
    """Build ``source`` into the folder ``output``.

    ``source`` is a transcript, a folder, a corpus.toml or any other source of docs/sources.md, or a list of
    sources. An option that is not given comes from the source's corpus.toml, or has its default.
    Building into the same folder again redoes only what changed. Raises CorpusError, and then leaves an
    earlier corpus in that folder as it was.

    >>> build("sample", "out", recipes=["hifigan", "vits"], validation=2).splits
    {'train': 18, 'validation': 2}
    """
    target = Path(output).expanduser().absolute()
    settings = load_settings(source, options)
    folder.finish_stopped_switch(target)
    try:
        last = recall(target)
    except CorpusError:
        if not settings.options.overwrite:
            raise
        last = None
    command = shell.command("build", *map(place_of, settings.source), "-o", target, *as_words(settings.flags))
    is_repeat = any(is_same_place(settings_file(given) or "", target / SETTINGS) for given in settings.source)
    if last and is_repeat:
        settings = last.settings(settings.flags)
    return _run(_Request(with_earlier_names(settings, last), target, last, command, is_repeat))


@with_keywords(Options)
def rebuild(
    output: str | os.PathLike[str], *, forget: str | Iterable[str] | None = None, **options: Any
) -> BuildSummary:
    """Build the corpus in ``output`` again, from the sources and settings in its project/corpus.toml.

    Options that are given here are written into that file. A recipe, a codec, an array or a kept column is
    added to the earlier ones, and any other option replaces the earlier value. ``forget`` names options to
    stop using. Raises CorpusError, and then leaves the corpus as it was.

    >>> rebuild("out", exclude=["kal-001", "kal-002"]).clips
    18
    >>> rebuild("out", forget="exclude").clips
    20
    """
    target, given = Path(output).expanduser().absolute(), normalised(options, Path(), "")
    forget = options_to_forget([forget] if isinstance(forget, str) else forget or ())
    folder.finish_stopped_switch(target)
    last = last_build(target)
    words = [
        *as_words(given),
        *(word for name in forget for word in ("--forget", name)),
    ]
    settings = with_earlier_names(last.settings(given, forget), last)
    return _run(_Request(settings, target, last, shell.command("rebuild", target, *words), True, forget))


def _run(request: _Request) -> BuildSummary:
    """All steps share their workers and, if several of them listen to every clip, the decoded audio."""
    request = replace(request, settings=suited(request.settings, request.last))
    options = request.settings.options
    listens_first = options.align or options.find_speakers or options.trim or options.target_lufs is not None
    listens_again = listens_first or options.best or options.trainer
    with sharing_scratch_space() if listens_again else nullcontext(), one_pool():
        return _run_steps(request)


def _run_steps(request: _Request) -> BuildSummary:
    """The steps of a build, in order."""
    extractors = chosen_extractors(request.settings)
    if request.settings.options.dry_run:
        with TemporaryDirectory() as scratch, answered_by(request.command):
            request, cut = _cut_recordings(request, Path(scratch))
            return replace(_dry_run(request), cut=cut)
    with _claimed_folder(request) as (output, known), ExitStack() as stack:
        warn_of_new_codes(request.earlier, codecs_of(extractors))
        workers = _early_workers(request, known, stack)
        request, cut = _cut_recordings(request, output.new)
        intake = _open_sources(request)
        stamps = [source.stamp() for source in intake.sources]
        workers = workers or stack.enter_context(_workers(intake, output.work))

        previous = Previous(
            request.target, request.earlier.manifest if request.earlier else None, output.work, workers
        )
        request, intake, aligned = _align_clips(request, intake, previous)
        catalogue, lineage = _list_clips(request, intake, previous, output.work, workers, known)
        intake = catalogue.intake
        lent = lent_shards(intake.parent) if intake.parent else ()
        sharder = Sharder(intake.settings, extractors, previous, output.work, workers, lent)
        best = BestClips(catalogue, lineage, output.work, workers)
        selection, sharded = _write_shards(request, catalogue, best, sharder)
        manifest = describe_corpus(
            intake.settings, catalogue, selection, sharded, lineage, output.work, workers
        )

        is_changed = manifest.index != previous.whole_index
        summary = summarise_build(
            intake, selection, sharder.computed, manifest, request.earlier if is_changed else None, cut
        )
        _publish(output, intake, selection, sharded, manifest, is_changed)
        warn_of_changes(previous.manifest, manifest, intake, lineage, selection)
    if [source.stamp() for source in intake.sources] != stamps:
        log.warning("The transcript changed during the build. The corpus holds it as it was; build again.")
    return replace(
        summary,
        aligned=aligned,
        best=best.summary,
        trainer=audit_and_export(request.target, request.settings.options),
    )


def _dry_run(request: _Request) -> BuildSummary:
    """Every step before the shards. A source with no audio at all is only shown, since it may be a trial."""
    intake = _intake(request)
    settings, target, clips, refusal = intake.settings, request.target, 0, None
    rejected = [rejection for source in intake.sources for rejection in source.rejected]
    earlier, voices = request.earlier, []
    try:
        lineage = find_lineage(settings.options.base, target, stored_lineage(target) if earlier else None)
        with _local_workers(settings, intake.size) as workers:
            selection = Catalogue(settings, intake, lineage, workers, None).select({})
        clips, rejected = len(selection.clips), selection.rejected
        voices = summarise_voices(intake, selection)
        if settings.options.best:
            log.warning("A dry run does not audit, so it counts the clips that --best would choose from.")
        if intake.size:
            check_publishable(selection, settings, None)
        _check_settings(request, settings)
        _check_clips(request, intake, selection, {})
    except CorpusError as error:
        refusal = str(error)
    preview = first_rows(intake.sources[0])
    return summarise(intake, rejected, clips=clips, voices=voices, preview=preview, refusal=refusal)


@contextmanager
def _claimed_folder(request: _Request) -> Iterator[tuple[OwnedFolder, KnownFiles]]:
    """The locked output, and what its last build knew of the audio files."""
    options = request.settings.options
    with (
        answered_by(request.command),
        explaining_write_errors(request.target, _AFTER_A_FULL_DISK),
        folder.claim(request.target, overwrite=options.overwrite) as output,
    ):
        folder.check_card(output)
        known = KnownFiles(request.target, options.max_seconds)
        with known.forgotten_on_error():
            yield output, known


def _intake(request: _Request, *, replacing: bool = False) -> Intake:
    intake = Intake(request.settings, request.target, forget=request.forget, replacing=replacing)
    intake.settings = suited_to_sources(intake, None if replacing else request.last)
    return intake


def _cut_recordings(request: _Request, scratch: Path) -> tuple[_Request, CutSummary | None]:
    """Cut the long recordings among the sources, if there are any."""
    settings = request.settings
    if not (found := find_long_recordings(settings, request.last)):
        return request, None
    settings = suited_to_recordings(settings, found)
    if not settings.options.dry_run:  # Before the long work.
        _check_settings(request, with_earlier_normalizer(settings, request.target, request.forget))
    settings, summary = cut_into_project(settings, found, request.target, scratch, request.forget)
    return replace(request, settings=settings), summary


def _align_clips(
    request: _Request, intake: Intake, previous: Previous
) -> tuple[_Request, Intake, int | None]:
    """With --align, the sources are opened again with their alignments. The number is of aligned clips."""
    if not request.settings.options.align:
        return request, intake, None
    from tts_corpus.aligning.in_project import align_changed, with_alignments  # It loads numba.

    lineage = find_lineage(intake.settings.options.base, request.target, previous.lineage)
    aligned = align_changed(intake, lineage.clips if lineage else EarlierClips(), request.target / ALIGNMENTS)
    g2p = {name: value for name, value in intake.settings.suited.items() if name == "g2p"}
    settings = with_alignments(with_suited(request.settings, g2p), request.target / ALIGNMENTS)
    request = replace(request, settings=settings)
    with silently():
        return request, _intake(request), aligned


def _open_sources(request: _Request) -> Intake:
    intake = _intake(request)
    for corpus in filter(None, (source.built for source in intake.sources)):
        check_apart(corpus, request.target)
    _check_settings(request, intake.settings)
    return intake


def _check_settings(request: _Request, settings: Settings) -> None:
    """``settings`` are those of the open sources, since a built corpus adds to them."""
    if request.earlier and not (settings.options.overwrite or request.is_repeat):
        check_settings_kept(settings, request.earlier, request.last)
    elif not request.earlier and settings.options.base and "base" in settings.given:
        warn_of_base_settings(settings, Reader(settings.options.base))


def _check_clips(request: _Request, intake: Intake, selection: Selection, failed: Failures) -> None:
    if request.earlier and not request.settings.options.overwrite:
        lost = lost_clips(request.earlier, request.last, intake, selection, failed)
        lost.check(request.target, request.command)


def _list_clips(
    request: _Request, intake: Intake, previous: Previous, staging: Path, workers: Workers, known: KnownFiles
) -> tuple[Catalogue, Lineage | None]:
    """The clips, and the corpus whose ids and splits they carry on."""
    lineage = find_lineage(intake.settings.options.base, request.target, previous.lineage)

    def prepare_workers() -> None:
        if not request.earlier and intake.size >= _MANY_CLIPS:
            workers.start(warm_up, intake.settings.recipes[:1] * workers.count)

    catalogue = Catalogue(intake.settings, intake, lineage, workers, staging, known, prepare_workers)
    if (
        request.earlier
        and request.settings.options.overwrite
        and lost_clips(request.earlier, request.last, intake, catalogue.select({}), {}).unrelated
    ):
        # The new corpus gets none of the old one's ids, splits, card or decisions.
        intake = _intake(request, replacing=True)
        lineage = find_lineage(intake.settings.options.base, request.target, None)
        catalogue = Catalogue(intake.settings, intake, lineage, workers, staging, known)
    return catalogue, lineage


def _write_shards(
    request: _Request, catalogue: Catalogue, best: BestClips, sharder: Sharder
) -> tuple[Selection, Sharded]:
    """Some faults show only in decoding. Splits and ids are then chosen again, without those clips."""
    while True:
        selection = best.select(sharder.failed)
        check_publishable(selection, catalogue.intake.settings, request.target)
        _check_clips(request, catalogue.intake, selection, sharder.failed)
        if (sharded := sharder.update(catalogue, selection)) is not None:
            return selection, sharded


def _publish(
    output: OwnedFolder,
    intake: Intake,
    selection: Selection,
    sharded: Sharded,
    manifest: Manifest,
    is_changed: bool,
) -> None:
    """Switch the folder and its project to the new version. ``is_changed`` says that the index is new."""
    target, settings = output.path, intake.settings
    locations = {known.shard.path: known.location for known in sharded.shards}
    locations[manifest.index.path] = (output.work if is_changed else target) / manifest.index.path
    contents = list(map(contents_of, intake.sources, settings.sources))
    local = {
        **project_files(settings, _found(intake, manifest), contents, target, intake.included),
        **intake.project_files(),
        folder.REVIEW: review_record(intake, selection, sharded, manifest),
    }
    folder.publish(output, manifest, locations, render_card(manifest), selection.rejected, local)
    remember_shapes(target, manifest)
    write_seals(target, ((target / shard.path, shard.xxh3) for shard in manifest.shards))


def _found(intake: Intake, manifest: Manifest) -> dict[str, Any]:
    """The settings that the build has worked out, which project/corpus.toml shows beside those given."""
    card = {name: value for name, value in asdict(manifest.card).items() if value not in (None, [])}
    recipes = None if intake.built else list(manifest.recipes)
    found = {**intake.settings.suited, "recipes": recipes, "language": intake.language, "card": card}
    if manifest.settings.marks and all(source.options.alignments for source in intake.settings.sources):
        found["g2p"] = manifest.settings.g2p
    found["normalizer"] = manifest.settings.tokens and manifest.settings.normalizer
    return {name: value for name, value in found.items() if value}


def _early_workers(request: _Request, known: KnownFiles, stack: ExitStack) -> Workers | None:
    """The size of the earlier corpus says whether a pool pays, so it can start while the source is read."""
    options, earlier = request.settings.options, request.earlier
    clips = sum(split.clips for split in earlier.manifest.splits.values()) if earlier else 0
    if options.scheduler or clips < _FEW_CLIPS:
        return None
    may_idle = known.exists and not options.alignments
    return stack.enter_context(_local_workers(request.settings, clips, may_idle=may_idle))


def _workers(intake: Intake, staging: Path) -> AbstractContextManager[Workers]:
    settings, options = intake.settings, intake.settings.options
    if options.scheduler:
        return command_workers(options.jobs, options.scheduler, reads=intake.first_paths(), writes=staging)
    return _local_workers(settings, intake.size)


@contextmanager
def _local_workers(settings: Settings, clips: int, *, may_idle: bool = False) -> Iterator[Workers]:
    """A pool that ``may_idle`` starts with its first job, which a small edit never gives it."""
    is_brief = clips < _FEW_CLIPS and not settings.options.codecs
    with local_workers(settings.options.jobs or (1 if is_brief else None)) as workers:
        if not may_idle:
            workers.prepare(with_stored_audio.__module__)
        yield workers
