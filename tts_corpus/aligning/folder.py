"""The aligner's output folder: locking it, and changing it only once a whole run is ready.

The folder may hold other files, so it cannot be swapped for a new one. A run writes into a hidden folder
inside it. One rename marks that as ready, and its files are then moved into place. If the process is killed
while it moves them, a build refuses the folder, and the next run finishes the move.
"""

import errno
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tts_corpus.aligning.text import differing_settings
from tts_corpus.alignment.aligner import AcousticModel
from tts_corpus.alignment.aligner.textgrid import SUFFIX, file_names
from tts_corpus.alignment.record import READY, RECORD, SCORES, WORK, read_scores
from tts_corpus.errors import ClipError, CorpusError, Rejection
from tts_corpus.files import delete_lock, explaining_write_errors, is_litter, write_whole

MODEL, FAILED = "model.npz", "failed.jsonl"

_LEAVING, _OUTDATED, _SCRATCH = "leaving.json", ".outdated", "scratch"
# As long as SUFFIX, so that a name is too long for a waiting file exactly when it is for the real one.
_WAITING = ".unplaced"


class Draft:
    """The files of one run, which ``folder`` gets all together or not at all."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._new = folder, folder / WORK / "new"
        self._subfolders: set[str] = set()

    def scratch_folder(self) -> Path:
        """A place for temporary files beside the output. It is removed when the run ends."""
        scratch = self._folder.absolute() / WORK / _SCRATCH
        with explaining_write_errors(self._folder):
            scratch.mkdir()
        return scratch

    def add_textgrid(self, name: str, text: str) -> None:
        """Raises ClipError if the file system cannot give the clip a file of its own."""
        # Strings, since making a Path takes as long as writing a small file.
        path, place = f"{self._new}/{name.removesuffix(SUFFIX)}{_WAITING}", os.path.join(self._folder, name)
        subfolder = name.rpartition("/")[0]
        parents = () if subfolder in self._subfolders else Path(name).parents
        if os.path.isdir(place) or any(os.path.isfile(self._folder / own) for own in parents):
            raise CorpusError(f"Another file or folder is in the way of {place}. Move it, and align again.")
        with explaining_write_errors(self._folder):
            try:
                if parents:
                    (self._new / subfolder).mkdir(parents=True, exist_ok=True)
                    self._subfolders.add(subfolder)
                with open(path, "xb") as file:
                    file.write(text.encode())
            except FileExistsError:  # Only the file system knows whether A1 and a1 are one name.
                detail = "this file system cannot tell the id from an earlier one; rename either"
                raise ClipError("id_clash", detail) from None
            except OSError as error:
                if error.errno != errno.ENAMETOOLONG:
                    raise
                raise ClipError("id_too_long", "the id is too long for a file name; shorten it") from error

    def publish(
        self,
        model: AcousticModel,
        record: dict[str, Any],
        scores: list[dict[str, Any]],
        failures: Sequence[Rejection],
    ) -> None:
        """The TextGrids of clips that are not in this run stay, and so do their lines of scores.jsonl."""
        folder, written = self._folder, {row["file"] for row in scores}
        ids = {row["id"] for row in scores} | {failure.id for failure in failures}
        earlier = _textgrids(folder) - written
        removed = earlier & {name for clip_id in ids for name in file_names(clip_id)}
        kept, outdated = earlier - removed, set[str]()
        if kept and not _has_same_labels(folder, record):
            kept, outdated = outdated, kept
        rows = scores + [row for row in (read_scores(folder) if kept else ()) if row["file"] in kept]
        files = {
            MODEL: model.to_bytes(),
            RECORD: (json.dumps(record, ensure_ascii=False, indent=2) + "\n").encode(),
            SCORES: _lines(sorted(rows, key=worst_first)),
            FAILED: _lines(map(Rejection.as_json, failures)),
            _LEAVING: json.dumps([sorted(removed), sorted(outdated)]).encode(),
        }
        with explaining_write_errors(folder):
            for name, content in files.items():
                (self._new / name).write_bytes(content)
            self._new.rename(folder / READY)
        _move_into_place(folder)
        if outdated:
            logging.getLogger(__name__).warning(
                "%s has other clips whose TextGrids hold other labels than this run's (%d, such as %s). "
                "Their names now end in %s, so that no build mixes the two. Align those clips again.",
                *(folder, len(outdated), min(outdated), _OUTDATED),
            )

    def report_failure(self, failures: Sequence[Rejection]) -> None:
        """For a run that aligned nothing. It leaves the rest of the folder alone."""
        write_whole(self._folder / FAILED, _lines(map(Rejection.as_json, failures)))


def worst_first(row: dict[str, Any]) -> tuple[float, str]:
    return row["score"], row["id"]


@contextmanager
def claim_folder(folder: Path) -> Iterator[Draft]:
    """Lock ``folder`` against other runs. A draft that is not published leaves no trace."""
    if folder.exists() and not folder.is_dir():
        raise CorpusError(f"{folder} is a file. Give a folder for the TextGrids.")
    existed, work = folder.exists(), folder / WORK
    lock = FileLock(work / "lock", blocking=False)
    with explaining_write_errors(folder):
        work.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except (Timeout, FileNotFoundError) as error:
            raise CorpusError(f"Another align is writing to {folder}. Wait for it to end.") from error

    def settle() -> None:
        for name in ("new", _SCRATCH):
            shutil.rmtree(work / name, ignore_errors=True)
        _move_into_place(folder)

    try:
        settle()  # After a run that was killed.
        if not (folder / RECORD).exists() and _textgrids(folder):
            raise CorpusError(
                f"{folder} holds TextGrids that tts-corpus align did not write, and they could be "
                "overwritten. Give another folder."
            )
        yield Draft(folder)
    finally:
        try:
            settle()
            with suppress(OSError):
                delete_lock(lock)
                work.rmdir()
                if not existed:
                    folder.rmdir()
        finally:
            lock.release()


def _move_into_place(folder: Path) -> None:
    """Safe to repeat, wherever it was stopped."""
    if not (ready := folder / READY).exists():
        return
    if (ready / _LEAVING).exists():
        removed, outdated = json.loads((ready / _LEAVING).read_bytes())
        present = _textgrids(folder)  # Whatever the list says, nothing outside the folder is touched.
        for name in present.intersection(removed):
            (folder / name).unlink()
        for name in present.intersection(outdated):
            (folder / name).replace(folder / (name + _OUTDATED))
        (ready / _LEAVING).unlink()
    names = list(_files(ready))
    for subfolder in {name.rpartition("/")[0] for name in names}:
        (folder / subfolder).mkdir(parents=True, exist_ok=True)
    for name in names:
        own = name.removesuffix(_WAITING) + SUFFIX if name.endswith(_WAITING) else name
        shutil.move(f"{ready}/{name}", f"{folder}/{own}")
    shutil.rmtree(ready)


def _has_same_labels(folder: Path, record: dict[str, Any]) -> bool:
    with suppress(ValueError, LookupError, TypeError, FileNotFoundError):
        earlier = json.loads((folder / RECORD).read_bytes())
        return not differing_settings(earlier, record)
    return False


def _files(folder: Path) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        inner = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        yield from (inner + name for name in names if not is_litter(name))


def _textgrids(folder: Path) -> set[str]:
    return {name for name in _files(folder) if name.lower().endswith(SUFFIX.lower())}


def _lines(rows: Iterable[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
