"""export_corpus: a built corpus in, a folder that another trainer reads out."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from tts_corpus import progress
from tts_corpus.audio.recipe import Recipe
from tts_corpus.corpus.corpus import Corpus, reader_of
from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.export.folder import CHAR_VOCAB, SPEAKERS, VOCAB, write_json, write_record, written_aside
from tts_corpus.export.names import is_safe, name_list
from tts_corpus.export.options import FORMATS, ExportOptions
from tts_corpus.export.task import ExportTask

# The recipe that a format's or a schema's trainer was written for.
_OWN_RECIPES = {"vits": "vits", "npy": "dctts"}


@dataclass(frozen=True)
class ExportSummary:
    """``splits`` counts the clips of each. ``renamed`` has the file stem of each id that is unsafe as one."""

    clips: int
    splits: dict[str, int]
    recipe: str
    renamed: dict[str, str]


def export_corpus(
    corpus: Corpus | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    format: str,
    recipe: str | None = None,
    split: str | Iterable[str] | None = None,
    **options: Any,
) -> ExportSummary:
    """Write a Corpus, a built folder or ``org/name@version`` into the folder ``output``.

    ``format`` is tfrecord, torch, npy or ljspeech. ``split`` is one name or several, and by default all.
    ``options`` are the flags of ``tts-corpus export``, with underscores; docs/exporting.md lists them.
    ``output`` must be new, empty or an earlier export. Raises CorpusError, and then leaves it as it was.

    >>> export_corpus("out", "records", format="tfrecord", schema="vits").clips
    20
    """
    known = [field.name for field in fields(ExportOptions)]
    if unknown := [name for name in options if name not in known]:
        raise OptionError(f"There is no option {unknown[0]!r}. Choose from: {', '.join(known[1:])}.")
    settings = ExportOptions(format=format, **{k: v for k, v in options.items() if v is not None})
    reader = reader_of(corpus)
    chosen = _recipe(reader, recipe, settings)
    splits = _splits(reader, chosen, split)
    _check_names(settings.names or {}, reader.manifest.splits)
    target = Path(output).expanduser().resolve()
    try:
        with written_aside(target) as folder, progress.task("Exporting", sum(splits.values())) as advance:
            task = ExportTask(reader, chosen, list(splits), settings, folder, advance)
            _write_companions(task)
            import_module(f"{__package__}.{FORMATS[format]}").write(task)
            summary = ExportSummary(sum(splits.values()), splits, chosen.name, task.renamed or {})
            write_record(folder, {**asdict(summary), "recipe": asdict(chosen), "options": asdict(settings)})
    except OSError as error:
        raise CorpusError(f"Cannot export to {target}: {error}. Nothing there has changed.") from error
    return summary


def _recipe(corpus: Reader, name: str | None, options: ExportOptions) -> Recipe:
    own = _OWN_RECIPES.get(options.schema or options.format)
    recipe = corpus.recipe(name or (own if own in corpus.manifest.recipes else None))
    return replace(recipe, window="hann_symmetric", eps=0) if options.symmetric_window else recipe


def _splits(corpus: Reader, recipe: Recipe, split: str | Iterable[str] | None) -> dict[str, int]:
    wanted = split.split(",") if isinstance(split, str) else list(split or corpus.manifest.splits)
    for name in wanted:
        corpus.shards(recipe.name, name)  # Raises OptionError that lists the splits.
    return {name: own.clips for name, own in corpus.manifest.splits.items() if name in wanted}


def _check_names(names: Mapping[str, str], splits: Collection[str]) -> None:
    for split, name in names.items():
        if split not in splits or not is_safe(name):
            raise OptionError(
                f"--names {split}={name} must be one of {', '.join(splits)}, then = and a plain file name."
            )
    if len({names.get(split, split).lower() for split in splits}) < len(splits):
        raise OptionError("--names gives two splits the same name.")


def _write_companions(task: ExportTask) -> None:
    """A schema with vocabulary files of its own kind writes over these."""
    write_json(task.folder / "recipe.json", asdict(task.recipe))
    if task.corpus.manifest.speakers:
        (task.folder / SPEAKERS).write_bytes(name_list(task.corpus.manifest.speakers))
    if task.tokens:
        (task.folder / VOCAB).write_bytes(name_list(task.corpus.vocab.symbols))
    if "char_ids" in task.features:
        (task.folder / CHAR_VOCAB).write_bytes(name_list(task.corpus.char_vocab.symbols))
