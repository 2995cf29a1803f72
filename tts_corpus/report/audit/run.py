"""One audit, from a corpus to its ranked findings."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tts_corpus.audio.decode import Samples
from tts_corpus.corpus.reader import Reader
from tts_corpus.report.audit import repeats, signal, sound_checks, symbols, text_checks
from tts_corpus.report.audit.clips import AuditedClip, ClipDecoder, read_clips
from tts_corpus.report.audit.findings import CHECKS, ERROR, Finding
from tts_corpus.report.audit.fitting import LEAST_SECONDS, TextFitter, train_fitter
from tts_corpus.report.audit.norms import Doubles
from tts_corpus.report.audit.sound_checks import SoundMeasures
from tts_corpus.text.normalize import REWRITING
from tts_corpus.workers import Workers

_RECORD = np.dtype([("signal", "<f8", len(signal.Signal._fields)), ("print", "i1", signal.PRINT_SIZE)])


@dataclass
class Audit:
    """``findings`` has the worst first. ``measured`` counts the clips whose sound was not in the cache."""

    decoder: ClipDecoder
    sounds: SoundMeasures
    measured: int
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rates: Doubles = field(default_factory=lambda: np.zeros(0))
    coverage: symbols.SymbolCoverage | None = None
    fitter: TextFitter | None = None

    def as_json(self) -> dict[str, Any]:
        clips = self.sounds.clips
        return {
            "clips": len(clips),
            "flagged": len({finding.place for finding in self.findings}),
            "computed": self.measured,
            "reused": len(clips) - self.measured,
            "text_checked": self.fitter is not None,
            "checks": dict(Counter(finding.check for finding in self.findings)),
            "notes": self.notes,
            "findings": [
                {
                    "id": clips[finding.place].id,
                    "check": finding.check,
                    "severity": finding.severity,
                    "value": round(float(finding.value), 3),
                    "unit": CHECKS[finding.check].unit,
                    "detail": finding.detail,
                }
                for finding in self.findings
            ],
        }


def audit(reader: Reader, *, text_check: bool = True, workers: Workers | None = None) -> Audit:
    """Run every check. Raises CorpusError for a damaged corpus or cache."""
    decoder, clips = ClipDecoder(reader, workers or Workers()), read_clips(reader)
    rows, measured = decoder.measure(
        _measure, clips, key=lambda c: f"{signal.REVISION}-{c.digest}", title="Checking the sound"
    )
    records = np.frombuffer(b"".join(rows), _RECORD)
    del rows
    result = Audit(decoder, SoundMeasures.of(clips, records["signal"]), measured)
    sounds, recipes, settings = result.sounds, reader.manifest.recipes.values(), reader.manifest.settings
    copies = repeats.same_audio(sounds, records["print"])
    trimmed = settings.trim_pauses or all(recipe.trim_db for recipe in recipes)
    result.findings += [
        *sound_checks.silent(sounds),
        *sound_checks.clipped(sounds),
        *sound_checks.noisy(sounds),
        *sound_checks.loudness(sounds),
        *(() if trimmed else sound_checks.edge_pauses(sounds)),
        *sound_checks.inner_pauses(sounds),
        *sound_checks.upsampled(sounds, max(recipe.fmax or 0 for recipe in recipes), result.notes),
        *sound_checks.odd_formats(sounds),
        *repeats.duplicates(copies, records["print"]),
        *repeats.split_leaks(clips, copies),
    ]
    if settings.tokens:
        _check_text(result, settings.tokens == "letters", text_check)
    result.findings.sort(key=lambda finding: finding.order)
    return result


def _measure(clip: AuditedClip, samples: Samples) -> bytes:
    return np.array(signal.measure(samples, clip.sample_rate), _RECORD).tobytes()


def _check_text(result: Audit, letters: bool, align: bool) -> None:
    sounds, clips = result.sounds, result.sounds.clips
    # A spoiled sound fits even the right text badly, and its own finding says why.
    spoiled = {f.place for f in result.findings if f.check in ("silent", "noisy", "upsampled")}
    spoiled |= {f.place for f in result.findings if f.check == "clipped" and f.severity == ERROR}
    coverage = result.coverage = symbols.count_symbols(result.decoder.reader, clips)
    pace = text_checks.SpeakingRates.of(sounds, letters)
    result.rates = pace.rates
    result.findings += [
        *symbols.digits(clips, result.decoder.reader.manifest.settings.normalizer in REWRITING),
        *symbols.unseen_symbols(coverage, clips),
        *symbols.rare_symbols(coverage, len(clips), letters, result.notes),
    ]
    mismatches: list[Finding] = []
    if align:
        spoken = [clip for _, clip in sounds.where(~sounds.silent)]
        # A model would learn a wrong transcript by heart, so the doubtful ones are kept from it.
        trusted = [clip for clip in spoken if not abs(pace.deviations[clip.place]) > 3]
        result.fitter = train_fitter(result.decoder, trusted, letters)
        if result.fitter:
            fits = result.fitter.fits(result.decoder, spoken)
            usual = len(spoiled) > len(clips) / 2
            mismatches = list(text_checks.mismatches(sounds, pace, fits, set() if usual else spoiled))
        else:
            result.notes.append(
                f"The text was judged by its speaking rate alone: the aligner needs {LEAST_SECONDS} seconds "
                "of speech, in clips of up to a minute."
            )
    else:
        result.notes.append("The text check was off, so the text was judged by its speaking rate alone.")
    listed = {finding.place for finding in mismatches}
    result.findings += mismatches + [f for f in text_checks.odd_rates(sounds, pace) if f.place not in listed]
