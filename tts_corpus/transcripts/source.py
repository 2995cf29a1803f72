"""Transcripts joined with their audio files."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tts_corpus.errors import ClipError, CorpusError, Rejection
from tts_corpus.transcripts.ids import file_labels, name_lines, say_the_same, settle_ids
from tts_corpus.transcripts.locate import Locator
from tts_corpus.transcripts.prompts import read_prompts
from tts_corpus.transcripts.reader import read_unsettled
from tts_corpus.transcripts.records import Transcript, Utterance
from tts_corpus.transcripts.tree import Tree

__all__ = ["Recording", "Source", "read_prompts", "read_source"]

# filelists/train.txt is one folder below its audio's root, and Kaldi's data/train/text is two.
_LEVELS_UP = 2


@dataclass(slots=True)
class Recording:
    """An utterance and its audio: ``path`` is absolute, ``name`` is relative and safe to publish."""

    utterance: Utterance
    path: str
    name: str
    split: str


@dataclass(frozen=True, slots=True)
class Source:
    """Every line of ``transcripts`` is in ``recordings`` or in ``rejected``; both are in their order."""

    transcripts: dict[str, Transcript]
    recordings: list[Recording]
    rejected: list[Rejection]


@dataclass(slots=True)
class _Found:
    """What was found for one transcript. ``guessed`` has the lines whose audio is not just as written."""

    recordings: list[Recording]
    rejected: list[Rejection]
    guessed: set[int]


def read_source(
    paths: Mapping[str, Path],
    *,
    columns: str | Sequence[str] | None = None,
    encoding: str | None = None,
    audio_dir: Path | None = None,
) -> Source:
    """Read a transcript or a folder for each split, and find each line's audio without opening it.

    Audio is looked for from each transcript's folder, or only in ``audio_dir``.
    Raises CorpusError as ``read_transcript`` does.
    """
    if audio_dir is not None and not os.path.isdir(audio_dir):
        raise CorpusError(f"--audio-dir {audio_dir} is not a folder.")
    tree_at = cache(Tree)
    audio = None if audio_dir is None else tree_at(os.path.abspath(audio_dir))
    transcripts = {
        split: read_unsettled(Path(path), columns, encoding, tree_at(os.path.abspath(path)), audio)
        for split, path in paths.items()
    }
    settle_ids(list(transcripts.values()), shared_audio=audio is not None)
    results = []
    for split, transcript in transcripts.items():
        home = os.path.abspath(transcript.folder)
        locator = Locator(audio or tree_at(home), transcript.utterances, prefer_tree=audio is not None)
        found = _find(transcript, split, locator)
        for _ in range(_LEVELS_UP if audio is None else 0):
            # Only when nothing is below: one lost clip must not be taken from a neighbouring corpus.
            if not found.recordings and all(one.reason != "ambiguous_audio" for one in found.rejected):
                home = os.path.dirname(home)
                above = _find(transcript, split, Locator(tree_at(home), transcript.utterances, search=False))
                found = above if above.recordings else found
        results.append(found)
    labels = file_labels(list(transcripts.values()))
    _reject_shared_files(results, labels)
    source = Source(transcripts, [], [])
    for transcript, found, label in zip(transcripts.values(), results, labels, strict=True):
        source.recordings.extend(found.recordings)
        for one in sorted(transcript.rejected + found.rejected, key=lambda rejection: rejection.line):
            source.rejected.append(replace(one, detail=f"{label}: {one.detail}") if len(labels) > 1 else one)
    return source


def _find(transcript: Transcript, split: str, locator: Locator) -> _Found:
    found = _Found([], [], set())
    for utterance in transcript.utterances:
        try:
            path, exact = locator.find(utterance)
        except ClipError as error:
            found.rejected.append(Rejection(utterance.line, utterance.id, error.reason, error.detail))
        else:
            found.recordings.append(Recording(utterance, path, locator.tree.relative(path), split))
            if not exact:
                found.guessed.add(utterance.line)
    return found


def _reject_shared_files(results: Sequence[_Found], labels: Sequence[str]) -> None:
    """Where several lines lead to one file, keep only those that surely mean it."""
    paths = [recording.path for found in results for recording in found.recordings]
    if len(set(paths)) == len(paths):
        return
    claims = defaultdict(list)
    for index, found in enumerate(results):
        for recording in found.recordings:
            claims[recording.path].append((index, recording))
    for group in claims.values():
        if len(group) == 1:
            continue
        members = [(index, recording.utterance) for index, recording in group]
        sure = [(index, one) for index, one in members if one.line not in results[index].guessed]
        kept = (sure or members[:1]) if say_the_same(one for _, one in sure or members) else []
        kept_lines = {(index, one.line) for index, one in kept}
        detail = f"{name_lines(members, labels)} lead to the same file, {group[0][1].name}"
        for index, one in members:
            if (index, one.line) not in kept_lines:
                results[index].rejected.append(Rejection(one.line, one.id, "ambiguous_audio", detail))
    for found in results:
        dropped = {rejection.line for rejection in found.rejected}
        found.recordings = [one for one in found.recordings if one.utterance.line not in dropped]
