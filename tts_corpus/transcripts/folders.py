"""What a folder means as a source: a transcript in it, text files beside the audio, or audio alone."""

import logging
from collections.abc import Iterable
from pathlib import Path

from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.transcripts.columns import has_words
from tts_corpus.transcripts.files import read_file
from tts_corpus.transcripts.names import folded, stem_of
from tts_corpus.transcripts.paperwork import has_another_use
from tts_corpus.transcripts.records import NoIdsError, Reading, Transcript
from tts_corpus.transcripts.sidecars import find_sidecars, read_clips, sidecar_stem
from tts_corpus.transcripts.tree import Listing, Tree

_MOST_LISTED = 8


def read_folder(folder: Path, reading: Reading, tree: Tree, audio: Tree) -> Transcript:
    """``tree`` indexes the folder, and ``audio`` the place of its audio, which is usually the same."""
    for name in ("metadata.csv", "wav.scp"):
        if (folder / name).is_file():
            return read_file(folder / name, reading)
    near = [listing for listing in (tree.below([]), tree.below(["etc"])) if listing]
    search = _Search(folder, reading, tree, audio)
    if transcript := search.among(near):
        return transcript
    if tree.gave_up or audio.gave_up:
        raise CorpusError(f"{folder} holds too many other files to search. Name the corpus's own folder.")
    sidecars = find_sidecars(tree, audio)
    if sidecars and (transcript := read_clips(folder, audio, sidecars, reading)):
        return transcript
    deeper = [listing for listing in tree.listings if not any(listing is one for one in near)]
    if not search.unreadable and (transcript := search.among(deeper)):
        return transcript
    # Going on without the text because its ids match no file would hide the fault.
    if transcript := _only(folder, search.unreadable or search.unmatched):
        return transcript
    transcript = read_clips(folder, audio, {}, reading)
    if transcript is None:
        raise CorpusError(f"{folder} holds no transcript and no audio. Name the transcript file itself.")
    if search.passed_over:
        logging.getLogger(__name__).warning(
            "%s: reading the audio with no text. If %s is its transcript, name that file.",
            folder,
            search.passed_over[0],
        )
    return transcript


Candidates = dict[str, Transcript | CorpusError]


class _Search:
    """Tries the text files of a folder as transcripts, and remembers those that nearly were."""

    def __init__(self, folder: Path, reading: Reading, tree: Tree, audio: Tree) -> None:
        self._folder, self._reading, self._tree, self._audio = folder, reading, tree, audio
        self.unreadable: Candidates = {}
        self.unmatched: Candidates = {}
        self.passed_over: list[str] = []

    def among(self, listings: Iterable[Listing]) -> Transcript | None:
        """The one file here that gives text for audio that exists."""
        found: Candidates = {}
        for listing in listings:
            for name in sorted(listing.texts):
                if len(found) > _MOST_LISTED or len(self.unmatched) + len(self.passed_over) > 100:
                    break
                if not (name.endswith(".lab") or self._is_sidecar(name)):
                    self._try(listing.path[len(self._tree.root) :] + name, found)
        if all(isinstance(candidate, CorpusError) for candidate in found.values()):
            self.unreadable |= found
            return None
        return _only(self._folder, found)

    def _is_sidecar(self, name: str) -> bool:
        stem = sidecar_stem(name)
        return stem is not None and (stem in self._audio.audio or f"{stem}_mic1" in self._audio.audio)

    def _try(self, name: str, found: Candidates) -> None:
        if has_another_use(self._folder / name, self._reading):
            return
        try:
            transcript = read_file(self._folder / name, self._reading)
        except OptionError:
            raise
        except NoIdsError:
            self.passed_over.append(name)
        except CorpusError as error:
            # It may be the transcript, in need of --columns or --encoding.
            (self.unmatched if name.endswith((".json", ".xlsx", ".ods")) else found)[name] = error
        else:
            stems = (folded(stem_of(one.audio or one.id)) for one in transcript.utterances)
            if not has_words(transcript.columns):
                self.passed_over.append(name)
            elif any(stem in self._audio.audio for stem in stems):
                found[name] = transcript
            else:
                self.unmatched[name] = transcript


def _only(folder: Path, candidates: Candidates) -> Transcript | None:
    if len(candidates) > 1:
        names = [*list(candidates)[:_MOST_LISTED], *["..."] * (len(candidates) > _MOST_LISTED)]
        raise CorpusError(
            f"{folder} holds several files that may be its transcript: {', '.join(names)}. "
            f"Name one in place of the folder, as in {folder / names[0]}."
        )
    candidate = next(iter(candidates.values()), None)
    if isinstance(candidate, CorpusError):
        raise candidate
    return candidate
