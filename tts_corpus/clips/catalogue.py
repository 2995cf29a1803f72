"""The stages from a source to the clips that a corpus will hold. No features are computed here."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tts_corpus.audio.recipe import Recipe
from tts_corpus.clips.arrays import with_arrays
from tts_corpus.clips.clip import Clip
from tts_corpus.clips.context import with_previous, with_usable_previous
from tts_corpus.clips.covering import Contents, choose
from tts_corpus.clips.edges import check_moved_edges
from tts_corpus.clips.inclusion import NOT_INCLUDED
from tts_corpus.clips.intake import Intake, from_records, with_audio, with_speakers
from tts_corpus.clips.kept_columns import Labels, with_label_ids
from tts_corpus.clips.known_files import KnownFiles
from tts_corpus.clips.languages import with_prompt_languages
from tts_corpus.clips.levelling import check_adjustments, with_gains, with_measures
from tts_corpus.clips.lineage import EarlierClips, Lineage, continued_splits, splits_after_renames
from tts_corpus.clips.numbering import Numbering
from tts_corpus.clips.probing import (
    with_one_text_a_sound,
    with_stored_audio,
    without_damaged_flac,
    without_silence,
)
from tts_corpus.clips.speakers import OTHER_VOICE, only_speaker
from tts_corpus.clips.splits import TRAIN, KnownSplits, Splits, assign_splits, split_names, split_rules
from tts_corpus.clips.table import ClipTable, Mask, Stage, each
from tts_corpus.clips.timings import with_aligners_g2p
from tts_corpus.clips.tokens import MadeTokens, tokens_for
from tts_corpus.clips.voice_finding import AudioAccess
from tts_corpus.corpus.columns import Column
from tts_corpus.corpus.manifest import PROMPTS
from tts_corpus.options.groups import MAX_SECONDS
from tts_corpus.options.settings import Settings
from tts_corpus.runtime.errors import ClipError, CorpusError, Rejection
from tts_corpus.runtime.workers import Workers
from tts_corpus.sources.source import in_batches
from tts_corpus.sources.transcript_source import record_of
from tts_corpus.sources.transcripts.reader import read_prompts

# The clips whose faults showed only when they were decoded, by their number in ``ClipTable.rows``.
Failures = Mapping[int, Rejection]

NOT_BEST = "not_best"

# Rejections that are a choice and no fault. --strict lets them pass.
FILTERS = frozenset(
    {
        "double",
        "excluded",
        "invalidated",
        "limit",
        "max_frames",
        "max_seconds",
        "max_tokens",
        "min_seconds",
        NOT_BEST,
        NOT_INCLUDED,
        OTHER_VOICE,
        "second_microphone",
    }
)


@dataclass(frozen=True)
class Selection:
    """``probed`` has every clip whose audio was read, whether or not it is among ``clips``."""

    clips: ClipTable
    splits: Splits
    prompts: ClipTable
    rejected: list[Rejection]
    vocabularies: dict[str, list[str]]
    speakers: list[str]
    labels: Labels
    kept: list[Column]
    probed: ClipTable


class Catalogue:
    """The clips that pass every check made before decoding. ``select`` then draws up the corpus."""

    def __init__(
        self,
        settings: Settings,
        intake: Intake,
        lineage: Lineage | None,
        workers: Workers,
        scratch: Path | None,
        known: KnownFiles | None = None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """``meanwhile`` is called when the workers have checked the audio, and the texts are to be read."""
        settings = with_aligners_g2p(settings, lineage.manifest.settings if lineage else None)
        options = self._options = settings.options
        self.intake, self._labels = intake, Labels()
        earlier = lineage.clips if lineage else EarlierClips()
        # Under --trim, the limit is on what is left of a clip.
        is_deferred = options.trim and (options.max_seconds or 0) < MAX_SECONDS
        longest = None if is_deferred else options.max_seconds
        clips = with_audio(intake.read(earlier, AudioAccess(workers, longest, scratch, known)))
        removal, settings = intake.removal, intake.with_language(settings)
        if lineage:
            manifest = lineage.manifest.with_speakers_renamed(
                lambda name: removal.stored(intake.successors.get(name, name))
            )
            lineage = replace(
                lineage,
                manifest=replace(manifest, split_rules=removal.rules(manifest.split_rules, clips)),
                splits=lineage.splits.over(KnownSplits.of(intake.private_splits)),
            )
            self._labels = removal.labels(manifest.labels, clips, intake.kept)
        self.split_rules, splits = continued_splits(removal.rules(split_rules(options), clips), lineage)
        self._stored_splits = lineage.splits if lineage else splits
        private = splits.as_dict() if removal.names else {}
        intake.private_splits = {name: split for name, split in private.items() if removal.hides(name)}
        splits = splits.without(KnownSplits.of(intake.private_splits).ids)
        tokens = tokens_for(clips, intake.only, settings, workers, intake.pronunciations.entries)
        self.text = text = tokens.text
        self._numbering = Numbering(text, options, lineage.manifest if lineage else None, removal.stored)

        check_adjustments(settings)
        clips = with_stored_audio(clips, longest, scratch, workers, known)
        meanwhile()
        check_moved_edges(clips, intake.corrections)
        if lineage and not lineage.manifest.untagged:  # Release 0.1.0 built it.
            clips = without_damaged_flac(clips, workers)
        self._probed = clips = with_previous(clips, intake.lines, workers)
        self.earlier_splits = splits_after_renames(splits, clips, earlier)
        clips = only_speaker(without_silence(clips), intake.wanted)
        clips = with_one_text_a_sound(with_speakers(tokens.of_clips(clips)), workers)
        clips = self._numbering.checked(clips)
        clips = within_limits(with_measures(clips, settings, workers), settings, text.eos)
        clips = with_gains(clips, options.target_lufs)
        clips, self.arrays = with_arrays(clips, tokens.arrays())

        self._clips = clips
        self._numbering.warn_of_odd_ids(clips)
        self._prompts = self._read_prompts(tokens) if clips else ClipTable.of([])
        if text.tokens and (silent := int((~clips.filled("symbols")).sum())):
            logging.getLogger(__name__).warning(
                "%d of %d clips have audio but no text, so their rows have no tokens.", silent, len(clips)
            )

    def select(self, failed: Failures) -> Selection:
        """Split, limit and number the clips, as if those that ``failed`` had never been there."""
        clips = self._clips.only(~np.isin(self._clips.rows, list(failed)), failed.values())
        splits = np.zeros(0, np.int8)
        if clips:
            # A new clip that is named as a reference must not be drawn for validation.
            known = self.earlier_splits.over(KnownSplits.of(dict.fromkeys(self._options.reference, "train")))
            splits = assign_splits(clips, self.split_rules, known, self._stored_splits)
        if (limit := self._options.limit) and (splits == TRAIN).sum() > limit:
            over = (splits == TRAIN) & ~_within_limit(clips, splits == TRAIN, limit)
            rejected = clips.rejections(over, "limit", f"--limit keeps {limit} other training clips")
            clips, splits = clips.only(~over, rejected), splits[~over]
        clips = clips.with_columns([pa.Table.from_arrays([split_names(splits)], ["split"])])
        clips = with_usable_previous(clips, splits)
        clips, prompts, vocabularies, speakers = self._numbering.number(clips, self._prompts)
        clips, label_ids, labels = with_label_ids(clips, self.intake.kept, self._labels)
        rejected = self.intake.in_order(clips.rejected, prompts.rejected)
        kept = [*self.intake.kept, *label_ids]
        return Selection(clips, splits, prompts, rejected, vocabularies, speakers, labels, kept, self._probed)

    def narrowed(self, selection: Selection, kept: Mask, rejected: Iterable[Rejection]) -> Selection:
        """Only the clips that are ``kept``, with the splits and the ids that they have among all."""
        clips = with_usable_previous(selection.clips.only(kept, rejected), selection.splits[kept])
        in_order = self.intake.in_order(clips.rejected, selection.prompts.rejected)
        return replace(selection, clips=clips, splits=selection.splits[kept], rejected=in_order)

    def _read_prompts(self, tokens: MadeTokens) -> ClipTable:
        """Those of --prompts, or else the source's own."""
        records: Iterable[pa.Table] = self.intake.only.prompts() if self.intake.only else ()
        unread: list[Rejection] = []
        if path := self._options.prompts:
            if self.text.tokens is None:
                raise CorpusError("Prompts need tokens, and this corpus has no text.")
            transcript = read_prompts(path, encoding=self._options.encoding)
            records = in_batches(record_of(utterance, "test") for utterance in transcript.utterances)
            unread = list(transcript.rejected)
        prompts = from_records(records, self._options.language)
        if not self.text.language:
            prompts = with_prompt_languages(prompts, self.intake.languages)
        if prompts := prompts.only(~self.intake.removal.mask(prompts)):
            prompts = self._numbering.checked(tokens.of_prompts(prompts, self._clips))
        rejected = (
            replace(rejection, detail=f"{PROMPTS}: {rejection.detail}")
            for rejection in (*unread, *prompts.rejected)
        )
        return replace(prompts, rejected=tuple(rejected))


def _within_limit(clips: ClipTable, is_train: Mask, limit: int) -> Mask:
    """One speaker's first clips. The first of a mixture would all be of one speaker, so those are chosen."""
    train = clips.only(is_train)
    if all(len(set(train.values(name))) == 1 for name in Contents.SPEAKER):
        return np.cumsum(is_train) <= limit
    return choose(Contents.of(clips), is_train, np.ones(len(clips)), limit)


def within_limits(clips: ClipTable, settings: Settings, eos: bool) -> ClipTable:
    """Without the clips that are too long or too short, as far as their headers and --trim show."""
    options, first = settings.options, settings.recipes[0]

    def check(clip: Clip) -> None:
        seconds, tokens = clip.seconds, len(clip.symbols or ()) + eos
        if clip.trim_span is not None:
            seconds = clip.trim_span[1] - clip.trim_span[0]
        if options.max_seconds and seconds > options.max_seconds:
            raise ClipError("max_seconds", f"it lasts {seconds:.2f} s, more than {options.max_seconds:g}")
        if options.min_seconds and seconds < options.min_seconds:
            raise ClipError("min_seconds", f"it lasts {seconds:.2f} s, less than {options.min_seconds:g}")
        if options.max_tokens and tokens > options.max_tokens:
            raise ClipError("max_tokens", f"it has {tokens} tokens, more than {options.max_tokens}")
        if first.trim_db is None and clip.span is None and clip.trim_span is None:
            check_frames(first.num_frames(round(seconds * first.sample_rate)), options.max_frames, first)

    if not (options.min_seconds or options.max_seconds or options.max_tokens or options.max_frames):
        return clips
    return Stage("Applying limits", ["seconds", "symbols", "span", "trim_span"], each(check)).run(clips)


def check_frames(frames: int, limit: int | None, recipe: Recipe) -> None:
    if limit and frames > limit:
        raise ClipError("max_frames", f"it has {frames} frames of {recipe.name}, more than {limit}")
