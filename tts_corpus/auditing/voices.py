"""Whether the clips under one name are one person's. The export asks this too."""

import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.decode import Samples
from tts_corpus.auditing.clips import SPEECH_RATE, AuditedClip, ClipDecoder
from tts_corpus.auditing.findings import Finding
from tts_corpus.runtime import progress
from tts_corpus.runtime.cache import Memo
from tts_corpus.runtime.hashing import digest_values
from tts_corpus.runtime.workers import chunks
from tts_corpus.voices import frames
from tts_corpus.voices.clustering import voices_and_strangers
from tts_corpus.voices.prints import oddness

REVISION = 1  # Raise it whenever the same frames would give another ``_HEARD``.

_HEARD = np.dtype([("voice", "<i4"), ("is_stranger", "?")])
_FEWEST_CLIPS = 3  # Of two clips, neither is the odd one.
_HELD_CLIPS = 2000


class Speaker(NamedTuple):
    """The clips under one name, which may be empty. In ``voices``, 0 is the voice with the most speech."""

    clips: Sequence[AuditedClip]
    voices: NDArray[np.int32]
    is_stranger: NDArray[np.bool_]

    @property
    def name(self) -> str:
        return self.clips[0].speaker

    @property
    def has_several_voices(self) -> bool:
        """One odd clip does not make a second speaker."""
        return int((self.voices > 0).sum()) > 1

    def by_voice(self) -> list[list[AuditedClip]]:
        return [
            [self.clips[number] for number in np.flatnonzero(self.voices == voice).tolist()]
            for voice in np.unique(self.voices[self.voices >= 0])
        ]


def frames_in(speech_band: Samples) -> bytes:
    return frames.clip_frames(speech_band, SPEECH_RATE).tobytes()


def _measure_frames(clip: AuditedClip, samples: Samples) -> bytes:
    return frames_in(clip.speech_band(samples))


def save_frames(measured: Iterable[tuple[AuditedClip, bytes]]) -> None:
    """For a caller that decodes the clips anyway, so that ``hear_speakers`` need not."""
    if new := {_key(clip): data for clip, data in measured}:
        Memo("audit").put(new)


def _key(clip: AuditedClip) -> str:
    return f"voice-{frames.REVISION}-{clip.sound_key}"


def hear_speakers(decoder: ClipDecoder, clips: Iterable[AuditedClip]) -> list[Speaker]:
    """Each name that has enough clips to compare. A name is judged again only when its clips change."""
    by_name = defaultdict(list)
    for clip in clips:
        by_name[clip.speaker].append(clip)
    groups = [group for group in by_name.values() if len(group) >= _FEWEST_CLIPS]
    keys = [digest_values(REVISION, list(map(_key, group))) for group in groups]
    memo = Memo("audit", "speakers")
    heard = memo.get(keys)
    if pending := {key: group for key, group in zip(keys, groups, strict=True) if key not in heard}:
        with (
            _frames_by_place(decoder, chain(*pending.values())) as by_place,
            progress.task("Comparing voices", sum(map(len, pending.values()))) as advance,
        ):
            for key, group in pending.items():
                heard[key] = _compare([by_place[clip.place] for clip in group])
                advance(len(group))
        memo.put({key: heard[key] for key in pending})
    tables = (np.frombuffer(heard[key], _HEARD) for key in keys)
    return [Speaker(group, t["voice"], t["is_stranger"]) for group, t in zip(groups, tables, strict=True)]


def oddness_by_place(decoder: ClipDecoder, groups: Sequence[Sequence[AuditedClip]]) -> dict[int, float]:
    """How unlike the others of its group each clip sounds. About 1 is usual, and 0 is the very middle."""
    with _frames_by_place(decoder, chain(*groups)) as by_place:
        return {
            clip.place: value
            for group in groups
            for clip, value in zip(group, oddness([by_place[c.place] for c in group]).tolist(), strict=True)
        }


def _compare(clips: Sequence[frames.Frames]) -> bytes:
    table = np.empty(len(clips), _HEARD)
    table["voice"], table["is_stranger"] = voices_and_strangers(clips)
    return table.tobytes()


@contextmanager
def _frames_by_place(
    decoder: ClipDecoder, clips: Iterable[AuditedClip]
) -> Iterator[dict[int, frames.Frames]]:
    """The arrays lie in a temporary file, since an hour of speech takes up to 10 MB."""
    ordered, rows = sorted(clips, key=lambda clip: clip.place), list[int]()
    with tempfile.TemporaryFile() as file:
        for part in chunks(ordered, _HELD_CLIPS):
            for data in decoder.measure(_measure_frames, part, key=_key, title="Reading voices")[0]:
                file.write(data)
                rows.append(len(frames.from_bytes(data)))
        file.write(np.zeros(frames.WIDTH, np.float16).tobytes())  # An empty file cannot be mapped.
        file.flush()
        table = np.asarray(np.memmap(file, np.float16, "r")).reshape(-1, frames.WIDTH)
        parts = np.split(table, np.cumsum(rows))[:-1]
        yield {clip.place: part for clip, part in zip(ordered, parts, strict=True)}


def other_voices(speakers: Iterable[Speaker], notes: list[str]) -> Iterator[Finding]:
    """Every clip that is not in its name's main voice, so that one person is left without them."""
    mixed = []
    for speaker in speakers:
        is_other = speaker.is_stranger | (speaker.voices > 0)
        main = list(compress(speaker.clips, ~is_other & (speaker.voices == 0)))
        whose = f"clips of {speaker.name}" if speaker.name else "clips"
        example = f", such as {max(main, key=lambda clip: clip.seconds).id}" if main else ""
        sizes = np.bincount(speaker.voices[speaker.voices > 0], minlength=1)
        for number in np.flatnonzero(is_other).tolist():
            size = int(sizes[voice]) if (voice := speaker.voices[number]) > 0 else 1
            detail = f"This sounds like another person than the main voice in the {whose}{example}."
            if size > 1:
                detail += f" That person speaks in {size:,} of those clips."
            yield Finding(speaker.clips[number].place, "other_voice", size, detail)
        mixed += [speaker] * speaker.has_several_voices
    if mixed:
        notes.append(_note_on(sorted(mixed, key=lambda speaker: -int((speaker.voices > 0).sum()))))


def _note_on(mixed: Sequence[Speaker]) -> str:
    worst, voices = mixed[0], mixed[0].by_voice()
    whose = f"of {worst.name}" if worst.name else "that name no speaker"
    note = (
        f"The {len(worst.clips):,} clips {whose} sound like {len(voices):,} people, and the main voice has "
        f"{len(voices[0]):,} of them."
    )
    if others := len(mixed) - 1:
        note += f" {others:,} more {'names have' if others > 1 else 'name has'} several voices too."
    advice = "Correct the names, or leave out" if worst.name else "Build with --find-speakers, or leave out"
    return f"{note} A trainer would blend them into one. {advice} the clips that are listed as other_voice."
