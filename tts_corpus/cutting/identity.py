"""Which file is which recording: one that was cut before, a copy of another, or a new one."""

import logging
import os
from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from tts_corpus.audio.containers import find_streams
from tts_corpus.audio.decoders import open_sound
from tts_corpus.audio.envelope import (
    FRAMES_PER_SECOND,
    Envelope,
    envelope_of,
    open_differently,
    opening_of,
    shift_between,
    timeline_moves,
)
from tts_corpus.audio.splice import FileBytes
from tts_corpus.cutting.folder import CutFolder
from tts_corpus.project import CLIPS
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import ClipError
from tts_corpus.runtime.hashing import digest_file
from tts_corpus.sources.cut_record import PADDING_FRAMES, CutSound, stored_envelope
from tts_corpus.sources.transcripts.names import folded, format_rank

_SHOWN = 10
_log = logging.getLogger(__name__)


class AudioFile:
    """``name`` is its path from the folder. It is decoded only if its bytes and its length leave a doubt."""

    def __init__(self, path: Path, folder: CutFolder) -> None:
        self.path, self.name, self.digest = path, folder.name_of(path), digest_file(path)
        self._folder, self._stored = folder, stored_envelope(folder.path, self.digest)
        self.is_measured = self._stored is not None

    @cached_property
    def envelope(self) -> Envelope:
        """Empty if the file cannot be read. Cutting it then says why."""
        if self._stored is not None:
            return self._stored
        try:
            with progress.task(f"Comparing {self.path.name}", self.path.stat().st_size) as advance:
                envelope = envelope_of(self.path, advance)
        except ClipError:
            return np.zeros(0, np.uint8)
        self._folder.envelopes[self.digest] = envelope
        return envelope

    @cached_property
    def opening(self) -> Envelope:
        with suppress(ClipError):
            return opening_of(self.path) if self._stored is None else self._stored
        return np.zeros(0, np.uint8)

    @cached_property
    def num_frames(self) -> int:
        if not self.is_measured:
            with (
                suppress(ClipError),
                open(self.path, "rb") as file,
                open_sound(find_streams(FileBytes(file))) as sound,
            ):
                if sound.num_samples is not None:
                    return sound.num_samples * FRAMES_PER_SECOND // sound.sample_rate
        return len(self.envelope)

    def is_copy_of(self, other: "AudioFile") -> bool:
        if self.digest == other.digest:
            return bool(self.num_frames)
        if open_differently(other.opening, self.opening, PADDING_FRAMES):  # Many chapters are equally long.
            return False
        shift = shift_between(other.envelope, self.envelope)
        return shift is not None and abs(shift) <= PADDING_FRAMES


def identify(paths: Sequence[Path], with_text: Sequence[Path], folder: CutFolder) -> list[AudioFile]:
    """One file for each distinct recording among ``paths``. The folder's recordings follow their sound.

    Of new copies, one that is ``with_text`` is chosen. Raises OverwriteError if edits are in danger.
    """
    given = [AudioFile(path, folder) for path in paths]
    files = {file.name: file for file in given}
    for name in folder.recordings.keys() - files.keys():
        if (path := Path(os.path.normpath(folder.path.resolve() / name))).is_file():
            files[name] = AudioFile(path, folder)
    _follow_recordings(files, folder)
    for name, cut in folder.recordings.items():
        if not cut.on_timeline and name in files and files[name].digest == cut.digest:
            folder.put_on_timeline(name, timeline_moves(files[name].path))
    originals = _originals(list(files.values()), set(with_text), folder)
    copies = [file for file in files.values() if originals[file] is not file]
    for copy in copies:
        folder.remove(copy.name, f"it is a copy of {originals[copy].path.name}")
        folder.copies[copy.name] = originals[copy].name
    for name in files.keys() - {copy.name for copy in copies}:
        folder.copies.pop(name, None)
    told = [f"{copy.path} is a copy of {originals[copy].path}" for copy in copies if copy in given]
    for line in told[:_SHOWN]:
        _log.warning("%s, so its clips are listed only once.", line)
    if told[_SHOWN:]:
        _log.warning("%s more recordings are copies too.", f"{len(told) - _SHOWN:,}")
    return list(dict.fromkeys(originals[file] for file in given))


def _follow_recordings(files: dict[str, AudioFile], folder: CutFolder) -> None:
    """Give each recording the file that has its sound now, or else the file that has taken its place."""
    intact = {
        name for name, cut in folder.recordings.items() if name in files and files[name].digest == cut.digest
    }
    free = {name: file for name, file in files.items() if name not in intact}
    places: dict[str, tuple[AudioFile, int | None]] = {}
    lost = [name for name in folder.recordings if name not in intact]
    sounds = {name: folder.sound_of(name) for name in lost}
    # First in its old place, so that a backup does not take a recording from the file that was edited.
    for is_in_place in (True, False):
        for name in (name for name in lost if name not in places):
            for file in [file for file in free.values() if (file.name == name) == is_in_place]:
                if (shift := _shift(name, sounds[name], file, folder)) is not None:
                    places[name] = free.pop(file.name), shift
                    break
    for name in (name for name in lost if name not in places):
        heirs = (
            [files[name]] if name in files else [f for f in files.values() if _is_named_like(f.name, name)]
        )
        if heir := next((file for file in heirs if file.name in free), None):
            places[name] = free.pop(heir.name), None
        elif heirs and _takes_over(name, sounds[name], heirs[0], intact, folder):
            places[name] = heirs[0], 0
        elif heirs:
            folder.remove(name, f"{heirs[0].path.name} is now another recording of this folder")
        elif folder.rows_of(name) and not folder.path.match(CLIPS):  # A build leaves such lines out.
            _log.warning(
                "%s is gone, and its lines stay. Put it back, or delete them.",
                os.path.normpath(folder.path / name),
            )
    folder.rename({name: file.name for name, (file, _) in places.items()})
    for file, shift in places.values():
        if shift is not None:
            folder.retime(file.name, file.digest, len(file.envelope), shift)


def _shift(name: str, sound: CutSound, file: AudioFile, folder: CutFolder) -> int | None:
    """By how many frames the clips of a recording must move to fit ``file``, or None if they cannot."""
    if file.digest == folder.recordings[name].digest:
        return 0
    is_near = folded(Path(name).stem) == folded(file.path.stem)
    if not (is_near or abs(file.num_frames - sound.num_frames) <= PADDING_FRAMES):
        return None
    shift = sound.shift_in(file.path, file.envelope)
    return shift if shift is not None and folder.can_retime(name, len(file.envelope), shift) else None


def _takes_over(name: str, sound: CutSound, heir: AudioFile, intact: set[str], folder: CutFolder) -> bool:
    """Release 0.1.0 listed a converted recording twice. Its earlier lines win, if no later one is edited."""
    if heir.name not in intact or folder.num_edits(heir.name) or _shift(name, sound, heir, folder) != 0:
        return False
    folder.remove(heir.name, "it is listed twice")
    intact.remove(heir.name)
    return True


def _is_named_like(name: str, other: str) -> bool:
    """Whether only the extension differs, in which case a build takes one file for the other."""
    return folded(os.path.splitext(name)[0]) == folded(os.path.splitext(other)[0])


def _originals(
    files: Sequence[AudioFile], with_text: set[Path], folder: CutFolder
) -> dict[AudioFile, AudioFile]:
    """For each file, the one that stands for its sound, which is itself unless it is a copy."""
    order = {name: place for place, name in enumerate(folder.recordings)}

    def is_cut(file: AudioFile) -> bool:
        return file.name in order and folder.recordings[file.name].digest == file.digest

    def preference(file: AudioFile) -> tuple[object, ...]:
        if is_cut(file):
            return 0, not folder.num_edits(file.name), order[file.name]
        is_lossless = format_rank(file.name)[-1]
        return (
            1,
            file.name not in order,
            file.path not in with_text,
            not is_lossless,
            len(file.name),
            file.name,
        )

    def length(file: AudioFile) -> int:
        return file.num_frames

    originals, distinct = {}, list[AudioFile]()
    for file in sorted(files, key=preference):
        first = bisect_left(distinct, file.num_frames - PADDING_FRAMES, key=length)
        alike = distinct[first : bisect_right(distinct, file.num_frames + PADDING_FRAMES, key=length)]
        if is_cut(file) and file.is_measured:  # An earlier run has compared it with the others.
            alike = [other for other in alike if other.digest == file.digest]
        originals[file] = next((other for other in alike if file.is_copy_of(other)), file)
        if originals[file] is file:
            insort(distinct, file, key=length)
            if is_cut(file) and not file.is_measured:  # Release 0.1.0 stored no envelope.
                folder.envelopes[file.digest] = file.envelope
    return originals
