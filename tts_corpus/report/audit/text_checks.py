"""Text that does not match its audio, by the speaking rate and by the aligner's scores."""

from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tts_corpus.errors import ClipError
from tts_corpus.report.audit.findings import ERROR, WARNING, Finding
from tts_corpus.report.audit.fitting import Fit, script_of
from tts_corpus.report.audit.norms import Doubles, Norms
from tts_corpus.report.audit.sound_checks import DEVIATIONS, SoundMeasures

_LEAST_RATE_DEVIATION = 0.06
_FASTEST, _SLOWEST = 35, 1  # SoundMeasures a second that no speaker of any language reaches.
_CERTAIN = 6
_SECONDS_FOR_CERTAINTY = 120  # An aligner that has heard less gets some right transcripts badly wrong.


@dataclass(frozen=True)
class SpeakingRates:
    """``rates`` is in letters or phones for each second of speech. ``norm`` is of their logarithms."""

    rates: Doubles
    norm: Norms
    deviations: Doubles
    unit: str

    @classmethod
    def of(cls, sounds: SoundMeasures, letters: bool) -> "SpeakingRates":
        counts = np.zeros(len(sounds.clips))
        for clip in sounds.clips:
            with suppress(ClipError):
                counts[clip.place] = len(script_of(clip, letters).sounds)
        rates = counts / np.maximum(sounds["speech_seconds"], 0.05)
        logs = np.log(np.maximum(rates, 0.01))
        norm = sounds.norms(logs)
        # The rate of a few sounds varies more than that of many.
        shortness = np.sqrt(np.maximum(np.median(counts) / 2 / np.maximum(counts, 1), 1)).clip(max=2)
        deviation = np.maximum(norm.deviation, _LEAST_RATE_DEVIATION) * shortness
        return cls(rates, norm, (logs - norm.usual) / deviation, "letters" if letters else "phones")

    def describe(self, sounds: SoundMeasures, place: int) -> str:
        rate, usual = self.rates[place], np.exp(self.norm.usual[place])
        fast = rate > (_SLOWEST if np.isnan(usual) else usual)
        found = f"It has {rate:.1f} {self.unit} a second"
        if not np.isnan(usual):
            found += f", where {usual:.1f} is usual for {self.norm.whose(sounds.clips[place])}"
        cause = "the text may have extra words, or the audio be cut" if fast else "the text may be cut short"
        return f"{found}: {cause}."


def odd_rates(sounds: SoundMeasures, pace: SpeakingRates) -> Iterator[Finding]:
    impossible = ((pace.rates > _FASTEST) | (pace.rates < _SLOWEST)) & ~(np.abs(pace.deviations) < 1)
    for place, _ in sounds.where(impossible | (np.abs(pace.deviations) > DEVIATIONS)):
        excess = float(np.fmax(abs(pace.deviations[place]) / DEVIATIONS, 1))
        yield Finding(place, "speaking_rate", pace.rates[place], pace.describe(sounds, place), excess=excess)


def mismatches(
    sounds: SoundMeasures, pace: SpeakingRates, spoken_fits: Doubles, spoiled: Set[int]
) -> Iterator[Finding]:
    """``spoken_fits`` has a ``Fit`` for each clip that is not silent. ``spoiled`` ones are not scored."""
    fits = np.full((len(sounds.clips), len(Fit._fields)), np.nan)
    fits[~sounds.silent] = spoken_fits
    overall, local = (_badness(sounds, fits[:, column]) for column in (0, 1))
    rate = np.nan_to_num(np.abs(pace.deviations))
    evidence = _combine(overall, local, rate)
    limit = np.full(len(fits), float(DEVIATIONS))
    limit[list(spoiled)] = np.inf
    practised = sum(clip.seconds for clip in sounds.clips) >= _SECONDS_FOR_CERTAINTY
    for place, _ in sounds.where(np.isnan(fits[:, 0]) & ((pace.rates > _FASTEST) | (rate > DEVIATIONS))):
        detail = f"The text cannot be fitted to the audio at all. {pace.describe(sounds, place)}"
        yield Finding(place, "text_mismatch", rate[place], detail, ERROR, 10)
    for place, clip in sounds.where(evidence > limit):
        fit = Fit(*fits[place].tolist())
        detail = (
            f"The text fits the audio worse than is usual for {pace.norm.whose(clip)}, "
            f"most of all near {(fit.worst_start + fit.worst_end) / 2:.1f} s."
        )
        if rate[place] > 2.5:
            detail += f" {pace.describe(sounds, place)}"
        severity = ERROR if practised and evidence[place] > _CERTAIN else WARNING
        span = (fit.worst_start, fit.worst_end)
        yield Finding(
            place, "text_mismatch", evidence[place], detail, severity, evidence[place] / DEVIATIONS, span
        )


def _badness(sounds: SoundMeasures, scores: Doubles) -> Doubles:
    """Standard deviations below the usual score."""
    norm = sounds.norms(scores)
    return (norm.usual - scores) / np.maximum(norm.deviation, 1e-3 + np.abs(norm.usual) / 10)


def _combine(overall: Doubles, local: Doubles, rate: Doubles) -> Doubles:
    """Any one strong sign, or all three together. The worst of many stretches has a long tail by chance."""
    return np.maximum(np.maximum(overall, local / 1.5), (overall + local + np.minimum(rate, 3)) / 2.2)
