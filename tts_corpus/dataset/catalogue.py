"""From a source to the clips that a corpus will hold, with their splits and ids. No audio is decoded here."""

import logging
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tts_corpus.alignment.labels import SUFFIXES
from tts_corpus.dataset.arrays import ArraySpec, attach_array
from tts_corpus.dataset.clip import Clip, sift
from tts_corpus.dataset.encoding import like_labels
from tts_corpus.dataset.filters import check_size, without_excluded
from tts_corpus.dataset.lineage import Lineage, continued_splits
from tts_corpus.dataset.manifest import TextSettings
from tts_corpus.dataset.numbering import Numbering
from tts_corpus.dataset.probing import probe_clips
from tts_corpus.dataset.settings import Settings
from tts_corpus.dataset.sidecars import Sidecars
from tts_corpus.dataset.splits import assign_splits, split_rules
from tts_corpus.dataset.symbols import spell, text_settings, without_stale_labels
from tts_corpus.dataset.timings import TimingRules, attach_timings
from tts_corpus.errors import ClipError, CorpusError, Rejection
from tts_corpus.transcripts.records import Utterance
from tts_corpus.transcripts.source import Source, read_prompts, read_source
from tts_corpus.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    clips: list[Clip]
    prompts: list[Clip]
    rejected: list[Rejection]
    vocabularies: dict[str, list[str]]
    speakers: list[str]


def open_source(settings: Settings) -> Source:
    options = settings.options
    paths = {
        "train": settings.source,
        "validation": options.validation_transcript,
        "test": options.test_transcript,
    }
    return read_source(
        {split: path for split, path in paths.items() if path},
        columns=options.columns,
        encoding=options.encoding,
        audio_dir=options.audio_dir,
    )


class Catalogue:
    """The clips that pass every check made before decoding. ``select`` then draws up the corpus."""

    text: TextSettings
    arrays: list[ArraySpec]

    def __init__(self, settings: Settings, source: Source, lineage: Lineage | None, workers: Workers) -> None:
        options = self._options = settings.options
        self._rejected = rejected = list(source.rejected)
        self.split_rules, self.earlier_splits = continued_splits(split_rules(options), lineage)
        clips = [
            _clip(found.utterance, found.split, options.language, found.path, found.name)
            for found in source.recordings
        ]
        clips = without_excluded(clips, options.exclude, rejected)
        files = None
        if options.alignments:
            files = Sidecars(options.alignments, SUFFIXES, "alignment", [clip.name for clip in clips])
        has_labels = files is not None and files.suffixes_found != {".npy"}
        self.text = text_settings(clips, options, has_labels) if clips else TextSettings()
        self._numbering = Numbering(self.text, options, lineage.manifest if lineage else None)

        clips = probe_clips(clips, options.max_seconds, workers, rejected)
        clips = spell(clips, self.text, rejected)
        if options.alignments and not self.text.marks:
            clips = without_stale_labels(clips, options.alignments, rejected)
        clips = self._timed(clips, files, settings, workers)
        if any(clip.speaker for clip in clips):
            clips = sift(clips, _has_speaker, rejected)
        clips = sift(clips, self._numbering.check, rejected)
        clips = sift(clips, lambda clip: check_size(clip, settings, self.text.eos), rejected)
        self.arrays = []
        for spec in settings.arrays:
            measured, clips = attach_array(spec, clips, rejected)
            self.arrays.append(measured)
        self._numbering.warn_of_odd_ids(clips)
        self._clips = clips
        self._named_splits = [clip.split for clip in clips]
        self._prompts = self._read_prompts(options.prompts) if options.prompts and clips else []
        if self.text.tokens and (silent := sum(not clip.symbols for clip in clips)):
            log.warning(
                "%d of %d clips have audio but no text, so their rows have no tokens.", silent, len(clips)
            )

    def select(self, failed: Mapping[str, Rejection]) -> Selection:
        """Split, limit and number the clips, leaving out those that ``failed`` when they were decoded."""
        for clip, split in zip(self._clips, self._named_splits, strict=True):
            clip.split = split
        usable = [clip for clip in self._clips if clip.id not in failed]
        rejected = [*self._rejected, *failed.values()]
        splits = assign_splits(usable, self.split_rules, self.earlier_splits) if usable else {}
        clips, training, limit = [], 0, self._options.limit
        for clip in usable:
            clip.split = splits[clip.id]
            training += clip.split == "train"
            if limit and clip.split == "train" and training > limit:
                rejected.append(clip.rejection("limit", f"it comes after the first {limit} training clips"))
            else:
                clips.append(clip)
        rejected.sort(key=lambda rejection: rejection.line)
        return Selection(clips, self._prompts, rejected, *self._numbering.number(clips, self._prompts))

    def _timed(
        self, clips: list[Clip], files: Sidecars | None, settings: Settings, workers: Workers
    ) -> list[Clip]:
        options = settings.options
        listed = any(clip.frame_counts for clip in clips)
        if (
            listed
            and not files
            and any(clip.phones for clip in clips)
            and (options.g2p or self.text.tokens == "letters")
        ):
            log.warning(
                "No durations are stored: the transcript's belong to its own phones, not these tokens."
            )
            listed = False
        if not (files or listed):
            if clips and (options.trim_pauses or options.drop_empty_tokens):
                raise CorpusError("--trim-pauses and --drop-empty-tokens need durations. Give --alignments.")
            return clips
        rules = TimingRules(
            settings.recipes[0],
            options.duration_hop,
            self.text.eos,
            options.trim_pauses,
            options.drop_empty_tokens,
        )
        clips = attach_timings(clips, files, rules, workers, self._rejected)
        if self.text.tokens == "phones":
            for clip in clips:
                clip.phones = tuple(clip.symbols)
        return clips

    def _read_prompts(self, path: Path) -> list[Clip]:
        if self.text.tokens is None:
            raise CorpusError("Prompts need tokens, and this corpus has no text.")
        transcript = read_prompts(path, encoding=self._options.encoding)
        rejected = list(transcript.rejected)
        prompts = [_clip(utterance, "test", self._options.language) for utterance in transcript.utterances]
        prompts = spell(prompts, self.text, rejected, prompts=True)
        if not self.text.marks:
            labels = {symbol for clip in self._clips for symbol in clip.symbols}
            for prompt in prompts:
                prompt.symbols = like_labels(prompt.symbols, labels, edges=not self.text.trim_pauses)
        prompts = sift(prompts, self._numbering.check, rejected)
        self._rejected += [Rejection(r.line, r.id, r.reason, f"{path.name}: {r.detail}") for r in rejected]
        return prompts


def _clip(line: Utterance, split: str, language: str | None, path: str = "", name: str = "") -> Clip:
    return Clip(
        line.id,
        line.line,
        split,
        line.text,
        line.raw_text,
        line.phones,
        unicodedata.normalize("NFC", line.speaker) if line.speaker else None,
        language or line.language or None,
        line.durations,
        path,
        name,
    )


def _has_speaker(clip: Clip) -> None:
    if not clip.speaker:
        raise ClipError("no_speaker", "the line names no speaker, and others do")
