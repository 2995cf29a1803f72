"""Options from corpus.toml and from the caller, merged and checked."""

import difflib
import logging
import os
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tts_corpus.audio.named import NAMED
from tts_corpus.audio.recipe import Recipe
from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.extras import require
from tts_corpus.format.manifest import DEFAULT, MANIFEST, PROMPTS, CardText
from tts_corpus.options.arrays import ArraySpec
from tts_corpus.options.groups import Options
from tts_corpus.text.vocab import Vocab
from tts_corpus.transcripts.lines import read_lines

_FIELDS = {field.name: field for field in fields(Options)}
_PATHS = [name for name, field in _FIELDS.items() if field.type == Path | None]
_MAX_SHARD_MB = 1024


@dataclass(frozen=True)
class Settings:
    """``source`` is the transcript, or the folder that holds it."""

    source: Path
    options: Options
    recipes: tuple[Recipe, ...]
    arrays: tuple[ArraySpec, ...]
    card: CardText | None


def load_settings(
    source: str | os.PathLike[str], given: Mapping[str, Any], groups: Sequence[type] = (Options,)
) -> Settings:
    """``given`` wins over corpus.toml, whose paths count from its own folder.

    Of that file, only the options of ``groups`` are used, so the others may name what does not exist yet.
    """
    path = Path(source).expanduser()
    if not path.exists():
        raise CorpusError(
            f"{path} does not exist. Give a transcript, a folder that holds one, or a corpus.toml."
        )
    toml = path / "corpus.toml" if (path / "corpus.toml").is_file() else path
    stored: dict[str, Any] = {}
    if toml.suffix.lower() == ".toml":
        stored = _read_toml(toml)
        path = toml.parent / Path(str(stored.pop("source", "."))).expanduser()
        stored = _normalised(stored, toml.parent, f"{toml}: ")
        validated(stored, f"{toml}: ")
        used = {field.name for group in groups for field in fields(group)}
        stored = {name: value for name, value in stored.items() if name in used}
    elif path.is_file() and (path.parent / "corpus.toml").is_file():
        logging.getLogger(__name__).warning(
            "%s is not read, since a transcript was named.", path.parent / "corpus.toml"
        )
    elif (path / MANIFEST).is_file() and (path / DEFAULT).is_dir():
        raise CorpusError(
            f"{path} is a built corpus. Give its source: the transcript, or the folder with it."
        )
    flags = _normalised(given, Path(), "")
    chosen = {name.split("_")[0] for name in flags} & {
        "validation",
        "test",
    }  # Any such flag replaces the file's.
    options = validated({k: v for k, v in stored.items() if k.split("_")[0] not in chosen} | flags)
    _check(options)
    own = {entry.get("name"): entry for entry in stored.get("recipes", ()) if isinstance(entry, dict)}
    arrays = tuple(ArraySpec.parse(entry) for entry in options.arrays)
    if len({array.name for array in arrays}) < len(arrays):
        raise OptionError("Two arrays have the same name.")
    card = None if options.card is None else _as(CardText, options.card, "card.")
    return Settings(path, options, _recipes(options, own), arrays, card)


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(read_lines(path)))
    except tomllib.TOMLDecodeError as error:
        raise CorpusError(
            f"{path} is not valid TOML: {error}. Put text in quotes, and Windows paths in single quotes."
        ) from error


def _normalised(values: Mapping[str, Any], folder: Path, where: str) -> dict[str, Any]:
    """The several ways to type a value, brought to the one that Options declares."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        name = {"recipe": "recipes", "array": "arrays"}.get(key, key.replace("-", "_"))
        if name not in _FIELDS:
            close = difflib.get_close_matches(name, _FIELDS, 1)
            advice = f"Did you mean {close[0]!r}?" if close else "See tts-corpus build --help."
            raise OptionError(f"{where}There is no option {key!r}. {advice}")
        if value is None:
            continue
        if name in _PATHS and isinstance(value, str | os.PathLike):
            value = (folder / Path(value).expanduser()).absolute()
        elif name == "base":
            value = str(folder / str(value)) if (folder / str(value)).is_dir() else str(value)
        elif name == "arrays":
            entries = [f"{k}={v}" for k, v in value.items()] if isinstance(value, Mapping) else _listed(value)
            parts = (str(entry).partition("=") for entry in entries)
            value = [
                f"{head}={(folder / Path(tail).expanduser()).absolute()}" if tail else head
                for head, _, tail in parts
            ]
        elif name == "recipes" and isinstance(value, Mapping):
            tables = all(isinstance(table, Mapping) for table in value.values())
            value = [{"name": own, **table} for own, table in value.items()] if tables else [value]
        elif name == "recipes" or name.endswith("_speakers"):
            value = [
                part
                for entry in _listed(value)
                for part in (
                    map(str.strip, str(entry).split(",")) if isinstance(entry, str | int) else [entry]
                )
            ]
        result[name] = value
    return result


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def validated(values: dict[str, Any], where: str = "") -> Options:
    options: Options = _as(Options, values, where)
    for name, field in _FIELDS.items():
        value, above = getattr(options, name), field.metadata.get("above")
        if above is not None and value is not None and not value > above:
            raise OptionError(f"{where}{name} is {value}, but must be above {above}.")
    return options


def _as(kind: type, values: dict[str, Any], where: str) -> Any:
    known = [field.name for field in fields(kind)]
    if unknown := [key for key in values if key not in known]:
        raise OptionError(f"There is no key {where}{unknown[0]}. Choose from: {', '.join(known)}.")
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        fault = error.errors()[-1]
        raise OptionError(f"{where}{fault['loc'][0]} is {fault['input']!r}. {fault['msg']}.") from error


def _check(options: Options) -> None:
    Vocab((), normalizer=options.normalizer)
    for name in _PATHS:
        if (path := getattr(options, name)) is not None and not path.exists():
            raise CorpusError(f"{path}, given as {name}, does not exist.")
    for split in ("validation", "test"):
        share = getattr(options, split)
        if share is not None and not (share >= 0 if isinstance(share, int) else 0 <= share < 1):
            raise OptionError(f"{split} is {share}. Give a number of clips, or a fraction below 1.")
        ways = [name for name in _FIELDS if name.split("_")[0] == split and getattr(options, name)]
        if len(ways) > 1:
            raise OptionError(f"{ways[0]} and {ways[1]} both choose the {split} clips. Keep one.")
    if options.lexicon and not options.g2p:
        raise OptionError("A lexicon overrides a G2P back end. Add --g2p auto, espeak or festival.")
    if options.g2p and options.tokens == "letters":
        raise OptionError("--g2p makes phones, and --tokens letters would not use them. Keep one.")
    if (options.shard_mb or 0) > _MAX_SHARD_MB:
        raise OptionError(f"shard_mb may be {_MAX_SHARD_MB} at most: Arrow counts bytes in 32 bits.")


def _recipes(options: Options, own: Mapping[Any, dict[str, Any]]) -> tuple[Recipe, ...]:
    asked = {
        "peak": options.peak,
        "trim_db": options.trim_db,
        "dtype": "float16" if options.float16 else None,
        "store_pitch": options.pitch,
        "store_energy": options.pitch or None,
    }
    changes: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    recipes: dict[str, Recipe] = {}
    for entry in options.recipes:
        recipe = replace(_recipe(own.get(entry, entry) if isinstance(entry, str) else entry), **changes)
        if recipe.name in (DEFAULT, PROMPTS):
            raise OptionError(f"A recipe cannot be named {recipe.name!r}: another config has that name.")
        if recipe.store_pitch and options.pitch:
            require("swift_f0", "pitch")
        elif recipe.store_pitch and find_spec("swift_f0") is None:
            logging.getLogger(__name__).warning(
                '%s is built without pitch. To get it: pip install "tts-corpus[pitch]"', recipe.name
            )
            recipe = replace(recipe, store_pitch=False)
        if recipes.setdefault(recipe.name, recipe) != recipe:
            raise OptionError(f"Two different recipes are named {recipe.name!r}. Give one another name.")
    if not recipes:
        raise OptionError(f"Give at least one recipe. Choose from: {', '.join(NAMED)}.")
    return tuple(recipes.values())


def _recipe(entry: object) -> Recipe:
    if isinstance(entry, Recipe):
        return entry
    if isinstance(entry, str):
        return Recipe.named(entry)
    if not isinstance(entry, Mapping) or not isinstance(entry.get("name"), str):
        raise OptionError(f"A recipe is a name, or a table with a name and its settings; found {entry!r}.")
    changes = dict(entry)
    base = changes.pop("base", entry["name"] if entry["name"] in NAMED else "hifigan")
    return Recipe.named(str(base), **changes)
