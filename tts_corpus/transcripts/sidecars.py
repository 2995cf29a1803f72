"""Reads a folder of audio in which each clip has a text file of the same name, or none has."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tts_corpus.errors import Rejection
from tts_corpus.transcripts.lines import read_lines
from tts_corpus.transcripts.names import folded, format_rank, publishable, stem_of
from tts_corpus.transcripts.paperwork import has_another_use
from tts_corpus.transcripts.records import Reading, Transcript, Utterance
from tts_corpus.transcripts.tree import Listing, Tree, relative

# Best first. LibriTTS has the first and the last.
_ENDINGS = (".normalized.txt", ".txt", ".lab", ".original.txt")
_TIMED_LABEL = re.compile(r"\s*[\d.]+\s+[\d.]+\s+\S+\s*")
_SPLIT_FOLDER = re.compile(r"(train|dev|test|val|valid|validation|eval)(\b|_)", re.IGNORECASE)

Sidecars = Mapping[str, Sequence[tuple[Listing, str]]]


def sidecar_stem(name: str) -> str | None:
    """The folded stem of the audio that a text file would go with."""
    name = folded(name)
    endings = [ending for ending in _ENDINGS if name.endswith(ending)]
    return stem_of(name.removesuffix(max(endings, key=len))) if endings else None


def find_sidecars(tree: Tree, audio: Tree) -> Sidecars:
    """The text files under ``tree`` by stem; none unless one of them is named like an audio file."""
    found: dict[str, list[tuple[Listing, str]]] = {}
    for listing in tree.listings:
        for name in listing.texts:
            if stem := sidecar_stem(name):
                found.setdefault(stem, []).append((listing, name))
    return found if any(stem.removesuffix("_mic1") in found or stem in found for stem in audio.audio) else {}


def read_clips(folder: Path, audio: Tree, sidecars: Sidecars, reading: Reading) -> Transcript | None:
    """A line for each clip, in the order of their paths. None if there is no audio, or no sidecar is text."""
    homes = {one.path[len(audio.root) :].replace(os.sep, "/"): one for one in audio.listings if one.audio}
    speakers = _speakers(set(homes))
    rejected: list[Rejection] = []
    utterances = reading.hold(_clips(homes, speakers, audio, sidecars, reading.encoding, rejected))
    rejected += _orphans(audio, sidecars, reading, len(utterances) + len(rejected))
    columns = ("audio", *["text"] * bool(sidecars), *["speaker"] * bool(speakers))
    layout = "Text files beside the audio" if sidecars else "Audio only"
    return Transcript(folder, layout, columns, utterances, rejected) if utterances else None


def _clips(
    homes: Mapping[str, Listing],
    speakers: Mapping[str, str],
    audio: Tree,
    sidecars: Sidecars,
    encoding: str | None,
    rejected: list[Rejection],
) -> Iterator[Utterance]:
    clips = (
        (home, name)
        for home in sorted(homes)
        for name in sorted(name for names in homes[home].audio.values() for name in _one_format(names))
    )
    for line, (home, name) in enumerate(clips, 1):
        utterance = Utterance(stem_of(name), line, home + name, speaker=speakers.get(home))
        listing, stem = homes[home], folded(utterance.id)
        shown = relative(listing.path + name, audio.root)
        if sidecars:
            files = sidecars.get(stem) or sidecars.get(stem.removesuffix("_mic1"), ())
            _read_text(utterance, _own_files(files, listing, audio.audio[stem], name), encoding)
        if shown != utterance.audio:
            problem = "bad_name", f"the name of {shown} is not valid UTF-8; rename the file"
        elif (
            sidecars and utterance.text is None and stem.endswith("_mic2") and f"{stem[:-1]}1" in audio.audio
        ):
            problem = "second_microphone", f"{shown} is the same speech as its _mic1 file"
        elif sidecars and utterance.text is None:
            problem = "missing_text", f"{shown} has no .txt or .lab file of its own"
        else:
            yield utterance
            continue
        rejected.append(Rejection(line, publishable(utterance.id), *problem))


def _one_format(names: str) -> list[str]:
    """One file for a clip that is there in several formats: .wav, or else lossless."""
    best: dict[str, str] = {}
    for name in sorted(sorted(names.split("/")), key=format_rank, reverse=True):
        best.setdefault(stem_of(name), name)
    return list(best.values())


def _own_files(
    files: Sequence[tuple[Listing, str]], listing: Listing, namesakes: Sequence[Listing], audio: str
) -> list[str]:
    """The text files beside a clip, or else in the one other folder that can be meant, as in VCTK's txt/."""
    own = [(home, name) for home, name in files if home.path == listing.path]
    if not own:
        own = [(home, name) for home, name in files if not any(home.path == one.path for one in namesakes)]
        if len(namesakes) > 1 or len({home.path for home, _ in own}) > 1:
            leaf = os.path.basename(listing.path[:-1])
            twins = sum(os.path.basename(one.path[:-1]) == leaf for one in namesakes)
            own = [file for file in own if twins == 1 and os.path.basename(file[0].path[:-1]) == leaf]
    exact = [(home, name) for home, name in own if name.startswith(f"{stem_of(audio)}.")]
    return [home.path + name for home, name in exact or own]


def _read_text(utterance: Utterance, paths: Sequence[str], encoding: str | None) -> None:
    def rank(path: str) -> int:
        return _ENDINGS.index(max((end for end in _ENDINGS if path.lower().endswith(end)), key=len))

    for path in sorted(paths, key=rank) if len(paths) > 1 else paths:
        is_raw = utterance.text is not None
        if is_raw and not path.endswith(".original.txt"):
            continue
        lines = [line.strip() for line in read_lines(path, encoding) if line.strip()]
        # HTK and Audacity keep timed labels under the same extensions.
        if lines and all(_TIMED_LABEL.fullmatch(line) for line in lines[-2:]):
            continue
        setattr(utterance, "raw_text" if is_raw else "text", " ".join(lines))


def _speakers(homes: set[str]) -> dict[str, str]:
    """The speaker of each folder: its name at the first level where the clips' folders differ."""
    paths = {home: home.split("/")[:-1] for home in homes}
    for level in range(min(map(len, paths.values()), default=0)):
        names = {parts[level] for parts in paths.values()}
        if len(names) > 1 and not all(map(_SPLIT_FOLDER.match, names)):
            return {home: parts[level] for home, parts in paths.items()}
    return {}


def _orphans(audio: Tree, sidecars: Sidecars, reading: Reading, last_line: int) -> Iterator[Rejection]:
    """Report text files that lie among those of other clips and have lost their audio."""
    lost = {stem for stem in sidecars if stem not in audio.audio and f"{stem}_mic1" not in audio.audio}
    homes = {home.path for stem, files in sidecars.items() if stem not in lost for home, _ in files}
    files = (sidecars[stem][0] for stem in lost)
    orphans = sorted(
        name
        for home, name in files
        if home.path in homes and not has_another_use(Path(home.path, name), reading)
    )
    for line, name in enumerate(orphans, last_line + 1):
        detail = f"found no audio file for {publishable(name)}"
        yield Rejection(line, publishable(name.rpartition(".")[0]), "missing_audio", detail)
