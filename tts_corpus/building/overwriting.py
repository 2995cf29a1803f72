"""What a build would take from an earlier corpus unasked. Only ``--overwrite`` lets it go on then."""

import glob
import logging
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tts_corpus.clips.catalogue import Failures, Selection
from tts_corpus.clips.inclusion import NOT_INCLUDED
from tts_corpus.clips.intake import Intake
from tts_corpus.clips.lineage import EarlierClips
from tts_corpus.clips.probing import SILENT_AUDIO, digests_known_to, with_stored_audio
from tts_corpus.clips.table import ClipTable
from tts_corpus.corpus import arrow
from tts_corpus.corpus.arrow import Row
from tts_corpus.corpus.columns import COLUMNS, array_column
from tts_corpus.corpus.manifest import DEFAULT, PROMPTS, CardText, Manifest
from tts_corpus.corpus.reader import Reader
from tts_corpus.features.codec_spec import CodecSpec
from tts_corpus.features.durations.record import aligner_text_settings
from tts_corpus.options.parsing import FIELDS, as_dataclass, flag
from tts_corpus.options.settings import Settings
from tts_corpus.project.settings import (
    LISTS,
    SETTINGS,
    LastBuild,
    Table,
    as_flags,
    as_words,
    entry_name,
    place_of,
    plain,
    recall,
    table_of,
)
from tts_corpus.runtime import progress, shell
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.wording import listed
from tts_corpus.sources.hub import is_on_hub
from tts_corpus.sources.record import Record
from tts_corpus.sources.source import in_batches
from tts_corpus.sources.split_names import INVALIDATED

# A build without these loses nothing: the corpus carries on what they gave it.
_CARRIED_ON = ("base", "shard_mb", "strict", "jobs", "scheduler", "device")
_FROM_ALIGNER = ("g2p", "language", "normalizer")
_NAMED = 3
_SAME_LENGTH_SECONDS = 0.01


def check_settings_kept(settings: Settings, earlier: Reader, last: LastBuild | None) -> None:
    """Raises CorpusError if a build with ``settings`` would drop a setting of the folder's last build."""
    if not (dropped := _dropped(settings, earlier.manifest, last)):
        return
    if last and not earlier.manifest.extractors:
        now = table_of(settings, settings.flags)
        new = {
            name: value for name, value in now.items() if name != "sources" and value != last.table.get(name)
        }
        new |= {name: plain(value) for name, value in settings.flags.items() if name not in now}
        advice = f"To keep them, run: {shell.command('rebuild', earlier.location, *as_words(new))}"
        if list(map(place_of, now["sources"])) != last.places:
            advice = (
                f"To keep them, give them again, or name the source in {last.folder / SETTINGS} and rebuild. "
                "For a second corpus, give another folder as -o."
            )
    else:
        advice = "To keep them, give them again."
    raise CorpusError(
        f"{earlier.location} was built with {', '.join(dropped)}, which this build lacks. Nothing was "
        f"changed. To drop them, add --overwrite. {advice}"
    )


def warn_of_base_settings(settings: Settings, base: Reader) -> None:
    """Nothing is lost, since the base stays as it is. Its splits carry on."""
    last = recall(Path(base.location)) if Path(base.location).is_dir() else None
    if dropped := _dropped(
        settings, base.manifest, last, ("validation", "test", "card", "vocab", "speakers")
    ):
        message = "%s was built with %s, which this build lacks."
        logging.getLogger(__name__).warning(message, base.location, ", ".join(dropped))


def _dropped(
    settings: Settings, earlier: Manifest, last: LastBuild | None, apart_from: Collection[str] = ()
) -> list[str]:
    """As they would be typed. What was deleted from the source's own corpus.toml is meant."""
    now, flags = table_of(settings, settings.given), {_group(name) for name in settings.flags}
    is_same_source = last is not None and plain(settings.source) == last.source
    if last is None:
        before, stated = dict(_options_shown_by(earlier)), {_group(name) for name in now}
    elif is_same_source:
        before, stated = last.chosen, set()
    else:
        before = {name: value for name, value in last.table.items() if value != last.found.get(name)}
        stated = {_group(name) for name in now if name not in last.chosen}
    folder = settings.options.alignments
    aligned, dropped = aligner_text_settings(folder) if folder else {}, []
    for name, value in before.items():
        if name not in FIELDS or _group(name) in (*_CARRIED_ON, *apart_from, "codecs", "extractors"):
            continue
        unasked = plain(settings.suited.get(name, FIELDS[name].default))
        if name == "normalizer" and value == settings.options.normalizer:
            continue  # It has carried on.
        if name in _FROM_ALIGNER and value == aligned.get(name):
            continue
        if name in LISTS and isinstance(value, list) and name in now:
            names = {entry_name(name, entry) for entry in now[name]}
            kept = [entry for entry in value if entry_name(name, entry) in names or "all" in names]
            if (lost := [entry for entry in value if entry not in kept]) and name != "recipes":
                dropped.append(shell.join(as_flags(name, lost)))
        elif name == "card":
            if "card" not in flags | stated and as_dataclass(CardText, value, "card.") != (
                settings.card or earlier.card
            ):
                dropped.append("another [card]")
        elif name == "recipes":
            built = [recipe.name for recipe in settings.recipes]
            dropped += [
                f"its own settings for {recipe['name']}"
                for recipe in value
                if isinstance(recipe, dict) and recipe["name"] in built
            ]
        elif _group(name) not in flags | stated and value != now.get(name, unasked):
            dropped.append(
                flag(name) if last is None and value is True else shell.join(as_flags(name, value))
            )
    follows_file = {
        name for name in ("recipes", "codecs") if is_same_source and name not in {*before, *flags}
    }
    if last and "trainer" in before and "recipes" in last.found:
        follows_file.add("recipes")  # The trainer chose them.
    dropped = [*_dropped_configs(settings, earlier, follows_file), *dropped]
    if last and not (is_same_source and last.table["sources"] == last.stated["sources"]):
        dropped += _dropped_of_sources(now, last.table["sources"])
    return dropped


def _dropped_configs(settings: Settings, earlier: Manifest, apart_from: Collection[str]) -> list[str]:
    options = settings.options
    built = {getattr(config, "name", None) for config in (*settings.recipes, *options.extractors)}
    built |= {CodecSpec.parse(codec).name for codec in options.codecs}
    typed = {name: f"--recipe {name}" for name in earlier.recipes if "recipes" not in apart_from}
    typed |= {
        name: f"--codec {codec.model}" for name, codec in earlier.codecs.items() if "codecs" not in apart_from
    }
    typed |= {name: f"the extractor {name}" for name in earlier.extractors}
    return [words for name, words in typed.items() if name not in built]


def _dropped_of_sources(now: Table, before: list[Any]) -> Iterator[str]:
    """The settings that belong to one source, such as its speaker."""
    tables = {place_of(source): source if isinstance(source, dict) else {} for source in now["sources"]}
    for source in before:
        if isinstance(source, dict) and (place := source["path"]) in tables:
            yield from (f"a {key} for {place}" for key in source if key not in ("path", *tables[place], *now))


def _group(name: str) -> str:
    """Any way to choose a split's clips takes the place of any other."""
    return head if (head := name.split("_")[0]) in ("validation", "test") else name


def _options_shown_by(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    """For a corpus that remembers nothing, the options that its manifest gives away."""
    text, recipes = manifest.settings, manifest.recipes.values()
    columns = {name for features in manifest.features.values() for name in features}
    shown: Table = {name: getattr(text, name) for name in ("unknown", "speaker_phones", "trim_pauses")}
    if text.marks:  # Otherwise these are the aligner's.
        # A build finds the language again, but not a variant of it.
        shown |= {"g2p": text.g2p, "language": "-" in (text.language or "") and text.language}
        shown["normalizer"] = text.normalizer not in ("auto", "default") and text.normalizer
    shown |= manifest.split_rules | {"alignments": not text.marks, "prompts": PROMPTS in manifest.features}
    shown["tokens"] = text.tokens == "letters" and "phones" in columns and text.tokens
    shown["keep"] = [
        column.name for column in manifest.own_columns if column.kept and column.config == DEFAULT
    ]
    shown["arrays"] = any(not COLUMNS.get(name) and array_column(name) for name in columns)
    shown |= {name: True for name in manifest.rejected if name in FIELDS}
    shown |= {name: value for name in ("peak", "trim_db") if (value := getattr(next(iter(recipes)), name))}
    shown |= manifest.adjustments
    shown["float16"] = all(recipe.dtype == "float16" for recipe in recipes)
    return ((name, value) for name, value in shown.items() if value)


@dataclass(frozen=True)
class LostClips:
    """The earlier corpus's clips that a build would drop, although nobody excluded them.

    Unless the new clips are ``unrelated`` to the earlier ones, these are only the clips whose audio or
    text the sources no longer hold.
    """

    ids: list[str]
    unrelated: bool = False

    def check(self, folder: Path, command: str) -> None:
        """``command`` is the one that is running. Raises CorpusError if any clip is lost."""
        if self.unrelated:
            raise CorpusError(
                f"{folder} holds another corpus: none of its {len(self.ids):,} clips is in this source. "
                "Nothing was changed. Give a new folder with -o. To replace that corpus, run: "
                f"{command} --overwrite"
            )
        if self.ids:
            named = listed(self.ids, _NAMED)
            raise CorpusError(
                f"The sources no longer hold the audio or the text of {len(self.ids):,} of the clips in "
                f"{folder} ({named}), and the corpus may have the only copy. Nothing was changed. Put the "
                f"files back, or name their source too. To go on without them, run: "
                f"{command} --overwrite"
            )


def lost_clips(
    earlier: Reader, last: LastBuild | None, intake: Intake, selection: Selection, failed: Failures
) -> LostClips:
    """``failed`` are the clips whose faults showed only when they were decoded."""
    clips, settings = selection.clips, intake.settings
    index = EarlierClips([earlier.location]).read(["id", "audio_digest"])
    is_kept = arrow.places_in(index["audio_digest"], digests_known_to(index["audio_digest"], clips)) >= 0
    if is_kept.all():
        return LostClips(_without_their_texts(earlier, clips))
    # A clip that is rejected now is not lost, as long as its source holds the same audio.
    digests, reasons = (
        index["audio_digest"],
        {rejection.id: rejection.reason for rejection in selection.rejected},
    )
    is_kept |= arrow.places_in(digests, digests_known_to(digests, selection.probed)) >= 0
    is_kept |= np.array([reasons.get(name) == INVALIDATED for name in index["id"].to_pylist()], bool)
    index = earlier.index(
        ["id", "text", "audio_digest", "seconds", "speaker", "source", "recording", "start", "end"]
    )
    absent: Row = dict.fromkeys(["speaker", "source", "recording", "start", "end"])
    gone = [absent | clip for clip in arrow.rows(arrow.take(index, np.flatnonzero(~is_kept)))]
    gone = [clip for clip in gone if not intake.is_excluded(clip["id"], clip["speaker"])]
    places = [place_of(source.location) for source in settings.sources]
    is_same_place = last is not None and not set(places).isdisjoint(last.names)
    if last and all(map(is_on_hub, places)) and _repositories(places) == _repositories(last.names):
        return LostClips([])  # The Hub keeps every revision.
    namesakes = {row["id"]: row for row in arrow.rows(clips.read(["id", "text", "seconds"]))}
    reread = [
        clip for clip in gone if clip["id"] in namesakes and namesakes[clip["id"]]["text"] == clip["text"]
    ]
    # Converted or cleaned files keep their lengths, and another person's reading of the prompts does not.
    is_related = is_kept.any() or any(
        is_same_place or abs(namesakes[clip["id"]]["seconds"] - clip["seconds"]) < _SAME_LENGTH_SECONDS
        for clip in reread
    )
    if is_related:  # New sound under an earlier id is a new take.
        retaken = namesakes.keys() if is_same_place else {clip["id"] for clip in reread}
        gone = [clip for clip in gone if clip["id"] not in retaken]
    if last and plain(settings.source) in (last.source, last.table["sources"]):
        # A source that was deleted from a corpus.toml still has its audio.
        removed = {
            name for place, name in last.names.items() if place not in places and os.path.exists(place)
        }
        gone = [clip for clip in gone if clip["source"] not in removed]
    spoilt = {rejection.id for rejection in failed.values()} | {
        name for name in reasons if reasons[name] == SILENT_AUDIO
    }
    at_hand = _still_in_sources(gone, earlier, intake, spoilt)
    is_cut_anew = is_same_place and any(clip["recording"] and clip["id"] in at_hand for clip in gone)
    is_chosen_anew = any(reasons.get(name) == NOT_INCLUDED for name in at_hand)
    if gone and not (is_related or is_cut_anew or is_chosen_anew):
        return LostClips(index["id"].to_pylist(), unrelated=True)
    return LostClips(
        [clip["id"] for clip in gone if clip["id"] not in at_hand] + _without_their_texts(earlier, clips)
    )


def _repositories(addresses: Iterable[str]) -> set[str]:
    return {address.partition("@")[0] for address in addresses}


def _without_their_texts(earlier: Reader, clips: ClipTable) -> list[str]:
    """A folder whose transcript has gone still reads, as audio with no text."""
    if not (silent := clips.only(~clips.filled("text") & ~clips.filled("phones"))):
        return []
    index = EarlierClips([earlier.location]).read(["id", "text"])
    had_text = arrow.take(index["id"], np.flatnonzero(arrow.is_filled(index["text"])))
    return list(silent.only(arrow.places_in(silent.column("id"), had_text) >= 0).values("id"))


def _still_in_sources(
    gone: Sequence[Row], earlier: Reader, intake: Intake, failed: Collection[str]
) -> set[str]:
    """The clips whose line has left, while their audio lies where it did and is whole."""
    if not gone:
        return set()
    lines = (row for batch in intake.lines.batches(["path", "name"]) for row in arrow.rows(batch))
    roots = {
        line["path"].removesuffix(os.path.normpath(line["name"]))
        for line in lines
        if line["path"] and line["name"]
    }
    names = _stored_names(earlier, {clip["id"] for clip in gone if not clip["recording"]})
    records = [
        Record(clip["id"], place, name=name, path=path, start=clip["start"], end=clip["end"])
        for place, clip in enumerate(gone)
        if (name := clip["recording"] or names.get(clip["id"]))
        for path in _files_named(name, roots)
    ]
    with progress.hidden():
        heard = with_stored_audio(ClipTable.of(in_batches(records))) if records else ClipTable.of([])
    return {
        clip["id"]
        for found in arrow.rows(heard.read(["line", "audio_digest", "tagged_digest", "seconds"]))
        if (clip := gone[found["line"]])["audio_digest"] in (found["audio_digest"], found["tagged_digest"])
        or (not clip["recording"] and found["seconds"] == clip["seconds"] and clip["id"] not in failed)
    }


def _files_named(name: str, roots: Collection[str]) -> list[str]:
    """A file that was converted is stored under another suffix than the source's."""
    paths = [os.path.join(root, name) for root in roots if os.path.isdir(root)]
    return list(filter(os.path.isfile, paths)) or [
        found for path in paths for found in glob.glob(f"{glob.escape(os.path.splitext(path)[0])}.*")
    ]


def _stored_names(earlier: Reader, ids: Collection[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for shard in earlier.manifest.shards_of(DEFAULT) if ids else ():
        with suppress(CorpusError):  # A damaged shard holds no copy.
            for group in earlier.groups(shard, ["id", "audio.path"]):
                names |= {row["id"]: row["audio"]["path"] for row in group.to_pylist() if row["id"] in ids}
    return names
