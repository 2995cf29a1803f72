"""Makes ids unique across one transcript or several."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tts_corpus.errors import Rejection
from tts_corpus.transcripts.names import split_path
from tts_corpus.transcripts.records import Transcript, Utterance

Member = tuple[int, Utterance]


def file_labels(transcripts: Sequence[Transcript]) -> list[str]:
    """Short names that tell the files apart, without the folders that they share."""
    paths = [os.path.abspath(transcript.path) for transcript in transcripts]
    if len({os.path.basename(path) for path in paths}) == len(set(paths)):
        return [os.path.basename(path) for path in paths]
    return ["/".join(parts) for parts in _shortest_tails([tuple(path.split(os.sep)) for path in paths])]


def name_lines(members: Sequence[Member], labels: Sequence[str]) -> str:
    """As in "line 3 and line 9", with the files where there are several."""
    places = [f"{labels[i]} line {u.line}" if len(labels) > 1 else f"line {u.line}" for i, u in members[:3]]
    return " and ".join(places + [f"{len(members) - 3} more"] * (len(members) > 3))


def settle_ids(transcripts: Sequence[Transcript], *, shared_audio: bool = False) -> None:
    """Add folders to the ids of paths whose stems collide, then reject the ids that still repeat.

    ``shared_audio`` says that all paths start from one folder, and not each from its transcript's.
    """
    groups = _repeats(transcripts)
    if groups:
        homes = [() if shared_audio else tuple(os.path.abspath(t.folder).split(os.sep)) for t in transcripts]
        has_own_ids = [{"id", "audio"} <= set(t.columns) for t in transcripts]
        for members in groups:
            _add_folders([(i, u) for i, u in members if u.audio and not has_own_ids[i]], homes)
        _reject_repeats(transcripts, _repeats(transcripts))
    for transcript in transcripts:
        transcript.rejected.sort(key=lambda rejection: rejection.line)


def _repeats(transcripts: Sequence[Transcript]) -> list[list[Member]]:
    ids = [utterance.id for transcript in transcripts for utterance in transcript.utterances]
    if len(set(ids)) == len(ids):
        return []
    counts = Counter(ids)
    groups = defaultdict(list)
    for index, transcript in enumerate(transcripts):
        for utterance in transcript.utterances:
            if counts[utterance.id] > 1:
                groups[utterance.id].append((index, utterance))
    return list(groups.values())


def _add_folders(members: Sequence[Member], homes: Sequence[tuple[str, ...]]) -> None:
    paths = []
    for index, utterance in members:
        folder = split_path(utterance.audio or "")[0]
        parts = [] if folder.startswith("/") or ":" in folder else list(homes[index][1:])
        for part in folder.split("/"):
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                parts.append(part)
        paths.append((*parts, utterance.id))
    for (_, utterance), tail in zip(members, _shortest_tails(paths), strict=True):
        utterance.id = "/".join(tail)


def _shortest_tails(paths: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """The last parts of each path, as few as keep different paths different."""
    depth, different = 1, len(set(paths))
    while len({path[-depth:] for path in paths}) < different:
        depth += 1
    return [path[-depth:] for path in paths]


def say_the_same(utterances: Iterable[Utterance]) -> bool:
    return len({(u.text, u.phones, u.speaker, u.language, u.durations) for u in utterances}) == 1


def _reject_repeats(transcripts: Sequence[Transcript], groups: Sequence[Sequence[Member]]) -> None:
    labels = file_labels(transcripts)
    dropped: set[tuple[int, int]] = set()
    for members in groups:
        # Where the lines disagree, nothing says which one the audio speaks, so none is kept.
        same = say_the_same(utterance for _, utterance in members)
        # Later transcripts are the held-out ones, and a clip that they list must not be trained on.
        members = sorted(members, key=lambda member: -member[0]) if same else members
        for member in members[same:]:
            index, utterance = member
            if same:
                detail = f"{name_lines([members[0], member], labels)} are the same; the first is kept"
            else:
                detail = f"{name_lines(members, labels)} have this id and differ; keep the right one"
            transcripts[index].rejected.append(
                Rejection(utterance.line, utterance.id, "duplicate_id", detail)
            )
            dropped.add((index, utterance.line))
    for index, transcript in enumerate(transcripts):
        transcript.utterances[:] = [u for u in transcript.utterances if (index, u.line) not in dropped]
