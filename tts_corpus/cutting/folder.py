"""The output folder: the transcript, what is in no clip, and a hidden record of what earlier runs wrote."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tts_corpus.cutting.listing import Row, read_rows, rows_as_bytes, same_clip
from tts_corpus.cutting.outcome import CutClip, Outcome
from tts_corpus.errors import CorpusError
from tts_corpus.files import delete_lock, explaining_write_errors, write_whole
from tts_corpus.transcripts.names import folded

TRANSCRIPT, UNUSED = "metadata.csv", "unused.jsonl"
_HIDDEN = ".tts-corpus-cut"
_REMOVED = "removed"

Columns = Mapping[str, str | None]


@dataclass
class CutRecording:
    """``settings`` are the options that decide its clips. ``rows`` are its lines as they were written."""

    digest: str
    settings: dict[str, Any]
    text: str
    text_digest: str
    outcome: Outcome
    prefix: str = ""
    rows: list[Row] = field(default_factory=list)


class CutFolder:
    """Recordings and texts are known by their paths from the folder, so a project can move as a whole."""

    def __init__(self, path: Path) -> None:
        self.path, self.work = path, path / _HIDDEN / "work"
        self._record = path / _HIDDEN / "record.json"
        self._unpublished = path / _HIDDEN / "next.json"
        self.recordings: dict[str, CutRecording] = {}
        self.unused_texts: dict[str, list[dict[str, Any]]] = {}
        self.text_digests: dict[str, str] = {}
        self._moved: dict[str, str] = {}
        self.failures: dict[str, dict[str, Any]] = {}
        self._rows: dict[str, list[Row]] = {}

    def name_of(self, file: Path) -> str:
        try:
            name = Path(
                os.path.relpath(os.path.realpath(file.parent), os.path.realpath(self.path)), file.name
            )
        except ValueError:  # On Windows, another drive.
            name = file
        if re.search(r"[|\r\n\ud800-\udfff]", name.as_posix()):
            raise CorpusError(f"{str(file)!r} has a character that {TRANSCRIPT} cannot hold. Rename it.")
        return name.as_posix()

    def load(self) -> None:
        transcript = self.path / TRANSCRIPT
        if self._unpublished.exists():  # A run was killed while it published.
            self._finish_publishing()
        if self._record.exists():
            self._read_record()
        elif transcript.exists():
            raise CorpusError(
                f"{transcript} was not written by tts-corpus cut. Choose another folder with -o."
            )
        self._rows = self._rows_on_disk()

    def _read_record(self) -> None:
        try:
            stored = json.loads(self._record.read_bytes())
            self.unused_texts, self.failures = stored["unused_texts"], stored["failures"]
            self.text_digests = stored["text_digests"]
            for name, own in stored["recordings"].items():
                self.recordings[name] = CutRecording(**own | {"outcome": Outcome(**own["outcome"])})
        except (ValueError, LookupError, TypeError) as error:
            raise CorpusError(f"{self._record} is damaged. Cut into a new folder.") from error

    def _rows_on_disk(self) -> dict[str, list[Row]]:
        """By recording. A transcript that was deleted is written again."""
        if not (self.path / TRANSCRIPT).exists():
            return {name: list(own.rows) for name, own in self.recordings.items()}
        owners = {row["id"]: name for name, own in self.recordings.items() for row in own.rows}
        rows = defaultdict(list)
        for row in read_rows(self.path / TRANSCRIPT):
            row["audio"] = self._moved.get(row["audio"], row["audio"])
            rows[owners.get(row["id"], row["audio"])].append(row)
        return dict(rows)

    def follow_move(self, name: str, digest: str) -> None:
        """Let a recording that was moved or renamed keep its clips."""
        for old, own in list(self.recordings.items()):
            if own.digest == digest and name not in self.recordings and not (self.path / old).exists():
                self.recordings[name], self._moved[old] = self.recordings.pop(old), name
                self._rows[name] = [row | {"audio": name} for row in self._rows.pop(old, [])]
                own.rows = [row | {"audio": name} for row in own.rows]

    def refuse_if_edited(self, name: str, change: str) -> None:
        """Raises CorpusError if the user has changed, added or deleted lines of this recording."""
        written = {row["id"]: row for row in own.rows} if (own := self.recordings.get(name)) else {}
        now = self.rows_of(name)
        edits = sum(row["id"] not in written or not same_clip(written[row["id"]], row) for row in now)
        if edits := edits + len(written.keys() - {row["id"] for row in now}):
            raise CorpusError(
                f"{Path(name).name} must be cut again, since {change}. That would undo your edits to "
                f"{edits:,} of its lines in {self.path / TRANSCRIPT}. "
                "Give --overwrite to go on, or cut into another folder."
            )

    def put_all(self, done: Sequence[tuple[str, CutRecording, Columns]], *, overwrite: bool) -> None:
        """Replace the clips of these recordings, keeping what the user has saved meanwhile."""
        self._rows = self._rows_on_disk()
        for name, recording, columns in done:
            if not overwrite:
                self.refuse_if_edited(name, "it has changed")
            self._put(name, recording, columns)

    def _put(self, name: str, recording: CutRecording, columns: Columns) -> None:
        """A clip with the words and the place of an earlier one keeps its id."""
        earlier = self.recordings.get(name)
        recording.prefix = earlier.prefix if earlier else self._new_prefix(name)
        before = defaultdict(list)
        for row in earlier.rows if earlier else ():
            before[row["text"]].append(row)
        taken = {row["id"] for own in before.values() for row in own}
        for clip in recording.outcome.clips:
            same = (
                r["id"]
                for r in before[clip.text]
                if float(r["start"]) < (clip.start + clip.end) / 2 < float(r["end"])
            )
            free = (f"{recording.prefix}-{n:07d}" for n in count(round(100 * clip.start)))
            clip_id = next(same, None) or next(own for own in free if own not in taken)
            recording.rows.append(_row(clip_id, name, clip, columns))
        recording.outcome.clips = []
        self.recordings[name], self._rows[name] = recording, list(recording.rows)
        self.failures.pop(name, None)

    def _new_prefix(self, name: str) -> str:
        stem = re.sub(r"[^\w-]+", "_", Path(name).stem)[:60].strip("_-") or "clip"
        taken = {folded(own.prefix) for own in self.recordings.values()}
        return next(own for n in count(1) if folded(own := stem if n == 1 else f"{stem}_{n}") not in taken)

    @property
    def rows(self) -> list[Row]:
        return [row for own in self._rows.values() for row in own]

    def rows_of(self, name: str) -> list[Row]:
        return self._rows.get(name, [])

    def unused(self) -> Iterator[dict[str, Any]]:
        """The lines of unused.jsonl."""
        for name, own in self.recordings.items():
            present = {row["id"] for row in self.rows_of(name)}
            removed = [
                {
                    "start": float(row["start"]),
                    "end": float(row["end"]),
                    "reason": _REMOVED,
                    "text": row["text"],
                }
                for row in own.rows
                if row["id"] not in present
            ]
            for stretch in sorted(own.outcome.unused + removed, key=lambda stretch: stretch["start"]):
                yield {"kind": "speech", "audio": name, **stretch}
        for name, failure in self.failures.items():
            if name not in self.recordings:
                yield {"kind": "speech", "audio": name, **failure}
        for name in dict.fromkeys(own.text for own in self.recordings.values()):
            yield from (
                {"kind": "text", "file": name, **passage} for passage in self.unused_texts.get(name, ())
            )

    def _transcript_bytes(self) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self.path / TRANSCRIPT).read_bytes()
        return None

    def publish(self) -> None:
        """All three files are first saved as one, so that a kill cannot leave them at odds."""
        recordings = {name: asdict(own) for name, own in self.recordings.items()}
        record: dict[str, Any] = {
            "recordings": recordings,
            "unused_texts": self.unused_texts,
            "failures": self.failures,
        }
        record["text_digests"] = self.text_digests
        files = {
            TRANSCRIPT: rows_as_bytes(self.rows).decode(),
            UNUSED: "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in self.unused()),
            self._record.relative_to(self.path).as_posix(): json.dumps(record),
        }
        found = (self._transcript_bytes() or b"").decode(errors="replace")
        write_whole(self._unpublished, json.dumps({"files": files, "found": found}).encode())
        self._finish_publishing()

    def _finish_publishing(self) -> None:
        stored = json.loads(self._unpublished.read_bytes())
        now = (self._transcript_bytes() or b"").decode(errors="replace")
        # A transcript that was edited since stays, and the run is done again.
        if now in (stored["found"], stored["files"][TRANSCRIPT]):
            for name in (TRANSCRIPT, UNUSED, self._record.relative_to(self.path).as_posix()):
                if name != TRANSCRIPT or now != stored["files"][name]:
                    write_whole(self.path / name, stored["files"][name].encode())
        self._unpublished.unlink()

    def clear_work(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)


def _row(clip_id: str, audio: str, clip: CutClip, columns: Columns) -> Row:
    row = {"id": clip_id, "audio": audio, "start": f"{clip.start:.2f}", "end": f"{clip.end:.2f}"}
    more = {**columns, "speaker": clip.speaker or columns.get("speaker")}
    return row | {"text": clip.text, "score": f"{clip.score:.2f}"} | {k: v for k, v in more.items() if v}


@contextmanager
def claim_cut_folder(path: Path) -> Iterator[CutFolder]:
    """Lock the folder against other runs. One that is left with nothing in it is removed again."""
    if path.exists() and not path.is_dir():
        raise CorpusError(f"{path} is a file. Give a folder for {TRANSCRIPT}.")
    folder, existed = CutFolder(Path(os.path.abspath(path))), path.exists()
    lock = FileLock(folder.work.with_name("lock"), blocking=False)
    with explaining_write_errors(path):
        folder.work.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise CorpusError(f"Another cut is writing to {path}. Wait for it to end.") from error
    try:
        folder.load()
        yield folder
    finally:
        if not folder.recordings:
            with suppress(OSError):
                delete_lock(lock)
        lock.release()
        for own in (folder.work, folder.work.parent, *([] if existed else [folder.path])):
            with suppress(OSError):
                own.rmdir()
