"""What the audit can find. This module is light, so that options are checked before any work starts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tts_corpus.errors import OptionError

ERROR, WARNING = "error", "warning"


class Check(NamedTuple):
    title: str
    unit: str
    weight: float  # How much such a fault harms training; it orders findings of one severity.


CHECKS = {
    "silent": Check("Silent", "dBFS", 13),
    "text_mismatch": Check("Text does not match", "deviations", 6),
    "clipped": Check("Clipped", "% of samples", 4),
    "duplicate_audio": Check("Duplicate audio", "similarity", 4),
    "split_leak": Check("In two splits", "clips", 4),
    "speaking_rate": Check("Speaking rate", "sounds/s", 3),
    "noisy": Check("Noisy", "dB SNR", 3),
    "upsampled": Check("Upsampled", "Hz", 3),
    "loudness": Check("Loudness", "LUFS", 2.5),
    "digits": Check("Digits", "digits", 2.5),
    "unseen_symbol": Check("Symbol not in train", "symbols", 2.5),
    "inner_pause": Check("Pause inside", "s", 2),
    "edge_pause": Check("Pause at an edge", "s", 1.5),
    "sample_rate": Check("Odd sample rate", "Hz", 1.5),
    "rare_symbol": Check("Rare symbol", "clips", 1),
    "channels": Check("Odd channel count", "channels", 1),
}


@dataclass(frozen=True, slots=True)
class Finding:
    """``place`` is the clip's row in the index. ``excess`` is how many times over its limit the clip is.

    ``span`` is where in the clip to listen, in seconds.
    """

    place: int
    check: str
    value: float
    detail: str
    severity: str = WARNING
    excess: float = 1.0
    span: tuple[float, float] | None = None

    @property
    def order(self) -> tuple[bool, float, int]:
        """Sorts the worst first."""
        harm = CHECKS[self.check].weight * (1 + math.log10(min(max(self.excess, 1), 10)))
        return self.severity != ERROR, -harm, self.place


def read_gate(options: Iterable[str], *, text_check: bool) -> frozenset[str]:
    """The severities and checks that --fail-on names. Raises OptionError for one that could never fail."""
    names = {name.strip().lower().replace("-", "_") for option in options for name in option.split(",")}
    if unknown := sorted(names - {ERROR, WARNING, "any", *CHECKS}):
        raise OptionError(
            f"--fail-on does not know {unknown[0]!r}. It takes error, warning (or any), or checks: "
            f"{', '.join(CHECKS)}."
        )
    if "text_mismatch" in names and not text_check:
        raise OptionError("--fail-on text_mismatch needs the text check. Leave out --no-text-check.")
    return frozenset(names | {ERROR, WARNING} if names & {WARNING, "any"} else names)
