"""Faults of the sound alone. Each limit has an audible floor, so that a very even corpus raises no alarms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tts_corpus.report.audit.clips import AuditedClip
from tts_corpus.report.audit.findings import ERROR, WARNING, Finding
from tts_corpus.report.audit.norms import FEWEST_CLIPS, Doubles, Norms, norms, speaker_groups
from tts_corpus.report.audit.signal import STEADY_DB, Signal

DEVIATIONS = 4  # One normal value in 30,000 lies so far out on a given side.
_SILENT_DB, _ROOM_TONE_DB = -60, -38
_CLIPPED, _HEAVILY_CLIPPED = 0.001, 0.01
_NOISY_DB, _CLEAN_DB = 15, 30
_CLEAN_WITHOUT_PAUSE_DB = 22  # With no pause to hear it in, the noise is overestimated.
# A resampler's own filter takes up to a tenth of the band, so a file is narrow only below this share of it.
_FULL_BAND = 0.88


@dataclass(frozen=True)
class SoundMeasures:
    """``table`` holds a ``Signal`` in each row, for each of ``clips``."""

    clips: Sequence[AuditedClip]
    groups: Sequence[NDArray[np.int64]]
    table: Doubles
    silent: NDArray[np.bool_]

    @classmethod
    def of(cls, clips: Sequence[AuditedClip], table: Doubles) -> "SoundMeasures":
        level, swing = (table[:, Signal._fields.index(name)] for name in ("level_db", "swing_db"))
        silent = (level < _SILENT_DB) | ((level < _ROOM_TONE_DB) & (swing <= STEADY_DB))
        return cls(clips, speaker_groups(clips), table, silent)

    def __getitem__(self, name: str) -> Doubles:
        """One measurement of every clip; NaN for a silent one, of which nothing else can be said."""
        return np.where(self.silent, np.nan, self.table[:, Signal._fields.index(name)])

    def norms(self, values: Doubles) -> Norms:
        return norms(values, self.groups)

    def where(self, faulty: NDArray[np.bool_]) -> Iterator[tuple[int, AuditedClip]]:
        return ((place, self.clips[place]) for place in np.flatnonzero(faulty).tolist())


def silent(sounds: SoundMeasures) -> Iterator[Finding]:
    for place, _ in sounds.where(sounds.silent):
        level = Signal(*sounds.table[place]).level_db
        found = "digital silence" if level < -110 else f"nothing above {level:.0f} dBFS"
        yield Finding(place, "silent", level, f"There is no speech, only {found}.", ERROR)


def clipped(sounds: SoundMeasures) -> Iterator[Finding]:
    share = sounds["clipped_share"]
    for place, _ in sounds.where(share >= _CLIPPED):
        detail = f"{share[place]:.1%} of the samples are flattened at the peak, which sounds distorted."
        severity = ERROR if share[place] >= _HEAVILY_CLIPPED else WARNING
        yield Finding(place, "clipped", 100 * share[place], detail, severity, share[place] / _HEAVILY_CLIPPED)


def noisy(sounds: SoundMeasures) -> Iterator[Finding]:
    # A single word may never fall quiet, and then its own sound would pass for noise.
    seconds = np.array([clip.seconds for clip in sounds.clips])
    snr = np.where(seconds >= 1, sounds["snr_db"], np.nan)
    norm = sounds.norms(snr)
    clean = np.where(seconds - sounds["speech_seconds"] > 0.3, _CLEAN_DB, _CLEAN_WITHOUT_PAUSE_DB)
    limit = np.minimum(norm.usual - np.clip(DEVIATIONS * norm.deviation, 10, 18), clean)
    limit = np.fmax(limit, np.where(sounds["swing_db"] > STEADY_DB, _NOISY_DB, -np.inf))
    for place, clip in sounds.where(snr < limit):
        detail = f"The speech is only {max(0, snr[place]):.0f} dB above the noise"
        if norm.usual[place] > snr[place] + 3:
            detail += f"; {norm.usual[place]:.0f} dB is usual for {norm.whose(clip)}"
        yield Finding(place, "noisy", snr[place], f"{detail}.", excess=1 + (limit[place] - snr[place]) / 5)


def loudness(sounds: SoundMeasures) -> Iterator[Finding]:
    lufs = sounds["loudness_lufs"]
    norm = sounds.norms(lufs)
    limit = np.where(norm.own, np.clip(DEVIATIONS * norm.deviation, 6, 12), 12)
    apart = lufs - norm.usual
    for place, clip in sounds.where(np.abs(apart) > limit):
        detail = (
            f"At {lufs[place]:.0f} LUFS it is {abs(apart[place]):.0f} dB "
            f"{'louder' if apart[place] > 0 else 'quieter'} than is usual for {norm.whose(clip)}."
        )
        yield Finding(place, "loudness", lufs[place], detail, excess=abs(apart[place]) / limit[place])


def edge_pauses(sounds: SoundMeasures) -> Iterator[Finding]:
    for name, side in (("lead_seconds", "before"), ("trail_seconds", "after")):
        for clip, length, limit in _long(sounds, name, 1.0, 2.0):
            span = (0.0, length) if side == "before" else (clip.seconds - length, clip.seconds)
            detail = f"There is {length:.1f} s of silence {side} the speech."
            yield Finding(clip.place, "edge_pause", length, detail, excess=length / limit, span=span)


def inner_pauses(sounds: SoundMeasures) -> Iterator[Finding]:
    starts = sounds["pause_start_seconds"]
    for clip, length, limit in _long(sounds, "pause_seconds", 1.2, 2.0):
        start = float(starts[clip.place])
        detail = f"The speech stops for {length:.1f} s, at {start:.1f} s."
        yield Finding(
            clip.place, "inner_pause", length, detail, WARNING, length / limit, (start, start + length)
        )


def _long(
    sounds: SoundMeasures, name: str, least: float, most: float
) -> Iterator[tuple[AuditedClip, float, float]]:
    """A pause under ``least`` seconds is never long, and one over ``most`` always. Between, habit decides."""
    lengths = sounds[name]
    norm = sounds.norms(lengths)
    habit = norm.usual + np.maximum(DEVIATIONS * norm.deviation, 0.5)
    limit = np.clip(np.nan_to_num(habit, nan=most), least, most)
    for place, clip in sounds.where(lengths > limit):
        yield clip, float(lengths[place]), float(limit[place])


def upsampled(sounds: SoundMeasures, mel_top_hertz: float, notes: list[str]) -> Iterator[Finding]:
    """A narrow band that a speaker always has, and that fills the mel, is only noted: no clip stands out."""
    width = sounds["bandwidth_hertz"]
    rates = np.array([clip.sample_rate for clip in sounds.clips])
    narrow = width < _FULL_BAND * rates / 2
    norm = sounds.norms(width)
    wanted = np.fmax(np.where(norm.own, norm.usual, rates / 2), mel_top_hertz)
    # Above 15 kHz lie only the low-pass filters of codecs and microphones.
    faulty = narrow & (width < np.minimum(_FULL_BAND * wanted, 15_000))
    for place, clip in sounds.where(faulty):
        detail = (
            f"The file is {clip.sample_rate:,} Hz but its sound ends near {width[place] / 1000:.1f} kHz, "
            "so it was upsampled or low-passed."
        )
        yield Finding(place, "upsampled", width[place], detail, excess=wanted[place] / width[place])
    if (habitual := narrow & ~faulty & (width < 15_000)).any():
        names = sorted({clip.speaker for _, clip in sounds.where(habitual)} - {""})
        whose = f" of {', '.join(names[:3])}{' and others' * (len(names) > 3)}" if names else ""
        notes.append(
            f"The sound of {habitual.sum():,} clips{whose} ends near "
            f"{np.median(width[habitual]) / 1000:.1f} kHz, as if upsampled. They are not listed, since that "
            "is usual for the speaker and enough for the mel."
        )


def odd_formats(sounds: SoundMeasures) -> Iterator[Finding]:
    for check, unit in (("sample_rate", " Hz"), ("channels", "")):
        values = np.array([getattr(clip, check) for clip in sounds.clips])
        overall = Counter(values.tolist()).most_common(1)[0]
        for group in sounds.groups:
            own = len(group) >= FEWEST_CLIPS
            usual, count = Counter(values[group].tolist()).most_common(1)[0] if own else overall
            among = f"this speaker's {len(group):,}" if own and len(sounds.groups) > 1 else ""
            for place in group[values[group] != usual].tolist():
                detail = (
                    f"Its {'sample rate' if unit else 'channel count'} is {values[place]:,}{unit}, "
                    f"where {count:,} of {among or f'the {len(values):,}'} clips have {usual:,}{unit}."
                )
                yield Finding(place, check, int(values[place]), detail, excess=usual / values[place])
