"""The same audio twice, and the same text or audio in two splits."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tts_corpus.report.audit.clips import AuditedClip
from tts_corpus.report.audit.findings import ERROR, WARNING, Finding
from tts_corpus.report.audit.signal import RHYTHM_SIZE, STEADY_DB
from tts_corpus.report.audit.sound_checks import SoundMeasures

_ALIKE = 0.97
_SPREAD_TOLERANCE = 1.02
_LEAST_SPEECH_SECONDS = 0.8  # Two takes of one word can be as alike as two copies.
_BLOCK = 1024


def same_audio(sounds: SoundMeasures, prints: NDArray[np.int8]) -> list[list[AuditedClip]]:
    """Groups of clips with equal bytes or matching fingerprints, each in the order of the index."""
    clips, first_with = sounds.clips, dict[str, int]()
    parents = [first_with.setdefault(clip.digest, clip.place) for clip in clips]

    def root(place: int) -> int:
        while parents[place] != place:
            parents[place] = place = parents[parents[place]]
        return place

    telling = (sounds["speech_seconds"] >= _LEAST_SPEECH_SECONDS) & (sounds["swing_db"] > STEADY_DB)
    places = np.flatnonzero(telling & (np.array(parents) == np.arange(len(clips))))
    for one, other in _matches(places, sounds["spread_seconds"], prints):
        low, high = sorted((root(one), root(other)))
        parents[high] = low
    groups = defaultdict(list)
    for place, clip in sounds.where(~sounds.silent):
        groups[root(place)].append(clip)
    return [group for group in groups.values() if len(group) > 1]


def _matches(
    places: NDArray[np.int64], spreads: NDArray[np.float64], prints: NDArray[np.int8]
) -> Iterator[tuple[int, int]]:
    """Only clips of nearly the same length in speech are compared, a block against a block."""
    places = places[np.argsort(spreads[places], kind="stable")]
    spreads = spreads[places]
    for start in range(0, len(places), _BLOCK):
        own = slice(start, start + _BLOCK)
        rhythm, voice = _parts(prints[places[own]])
        for later in range(
            start, spreads.searchsorted(spreads[own][-1] * _SPREAD_TOLERANCE, "right"), _BLOCK
        ):
            others = slice(later, later + _BLOCK)
            other_rhythm, other_voice = _parts(prints[places[others]])
            if not (alike := rhythm @ other_rhythm.T >= _ALIKE).any():
                continue
            alike &= (voice @ other_voice.T >= _ALIKE) & (
                spreads[others] <= spreads[own, None] * _SPREAD_TOLERANCE
            )
            alike = np.triu(alike, 1) if later == start else alike
            for column in np.flatnonzero(alike.any(axis=0)):
                yield int(places[start + alike[:, column].argmax()]), int(places[later + column])


def _parts(prints: NDArray[np.int8]) -> list[NDArray[np.float32]]:
    parts = np.split(prints.astype(np.float32), [RHYTHM_SIZE], axis=1)
    return [part / np.maximum(np.linalg.norm(part, axis=1, keepdims=True), 1) for part in parts]


def duplicates(groups: Iterable[list[AuditedClip]], prints: NDArray[np.int8]) -> Iterator[Finding]:
    """Where the copies agree on the text, the first is not listed: ticking every finding then keeps one."""
    for group in groups:
        agree = len({_wording(clip) for clip in group}) == 1
        for clip in group[agree:]:
            other = group[clip is group[0]]
            exact = clip.digest == other.digest
            similarity = 1.0 if exact else min(a @ b for a, b in _parts(prints[[clip.place, other.place]]))
            detail = f"It {'is the same file' if exact else 'sounds the same'} as {other.id}"
            detail += f" and {len(group) - 2:,} more" * (len(group) > 2)
            detail += "." if agree else ", but the texts differ, so one of them is wrong."
            severity = ERROR if exact and not agree else WARNING
            yield Finding(clip.place, "duplicate_audio", float(similarity), detail, severity)


def split_leaks(clips: Sequence[AuditedClip], audio_groups: Iterable[list[AuditedClip]]) -> Iterator[Finding]:
    """The held-out clip is listed. The index has train first, then validation, then test."""
    texts: dict[str, list[AuditedClip]] = {_wording(clip): [] for clip in clips if clip.split != "train"}
    texts.pop("", None)
    for clip in clips if texts else ():
        if (same := texts.get(_wording(clip))) is not None:
            same.append(clip)
    listed = set()
    for what, groups, severity in (("audio", audio_groups, ERROR), ("text", texts.values(), WARNING)):
        for group in groups:
            later = [clip for clip in group if clip.split != group[0].split]
            for clip in later:
                if clip.place not in listed:
                    listed.add(clip.place)
                    detail = (
                        f"It is in {clip.split}, and {group[0].id} in {group[0].split} has the same {what}, "
                        "so scores on it are too good."
                    )
                    yield Finding(clip.place, "split_leak", len(group) - len(later), detail, severity)


def _wording(clip: AuditedClip) -> str:
    """The text without case, spaces and punctuation; or else the phones."""
    letters = unicodedata.normalize("NFKC", clip.text).casefold()
    return "".join(c for c in letters if unicodedata.category(c)[0] in "LMN") or clip.joined_phones
