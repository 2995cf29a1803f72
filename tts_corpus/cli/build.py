"""The build and rebuild commands."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import CLIP_SOURCES, ByTopic, Json, with_options
from tts_corpus.cli.trainer_summary import best_rows, say_summary, voice_rows, what_was_kept
from tts_corpus.options.groups import Options
from tts_corpus.runtime import progress, shell
from tts_corpus.runtime.errors import CorpusError, OptionError

if TYPE_CHECKING:
    from tts_corpus.building.summary import BuildSummary

app = typer.Typer()


@app.command(cls=ByTopic)
@with_options(Options)
def build(
    source: Annotated[
        list[str], typer.Argument(help=f"One or more of: long recordings or their folder, {CLIP_SOURCES}.")
    ],
    target: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to build into.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Turn recordings or clips, and their text, into a dataset.

    Long recordings are cut into sentences first. Building into the same folder again redoes only what
    changed.
    """
    from tts_corpus.building.build import build as run

    if target is None and not options.get("dry_run"):
        raise OptionError("Say where to build, with -o DIR.")
    folder = target or Path(os.devnull)
    _report(lambda: run(source, folder, **options), folder, as_json)


@app.command(cls=ByTopic)
@with_options(Options)
def rebuild(
    target: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that tts-corpus build wrote.")],
    forget: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Options to stop using, such as exclude,limit.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Bring a corpus up to date with its sources and your decisions.

    It does what DIR/project/corpus.toml says, and options that you give here are written into that file. A
    recipe, a codec, an array or a kept column is added to the earlier ones, and any other option replaces
    the earlier value.
    """
    from tts_corpus.building.build import rebuild as run

    _report(lambda: run(target, forget=forget, **options), target, as_json)


def _report(run: Callable[[], "BuildSummary"], target: Path, as_json: bool) -> None:
    # Finished bars would push the warnings off the screen.
    shown = progress.display.set(partial(output.progress_bar, stays=False))
    try:
        summary = run()
    except KeyboardInterrupt:
        output.note("Interrupted. Nothing is lost: the same command goes on from the finished shards.")
        raise typer.Exit(130) from None
    finally:
        progress.display.reset(shown)
    if as_json:
        output.say_json(asdict(summary))
    elif summary.trainer:
        say_summary(summary, summary.trainer, target, _worth_knowing(summary))
    elif summary.configs:
        _print_summary(summary, target)
    else:
        _print_preview(summary)
    if summary.refusal:
        raise CorpusError(f"A build would stop. {summary.refusal}")


def _print_summary(summary: "BuildSummary", target: Path) -> None:
    seconds = summary.seconds
    length = f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
    output.say(f"Built {output.count(summary.clips, 'clip')} ({length}) in {target}")
    rows = [
        *_reading(summary),
        *(what_was_kept(summary) if summary.cut else ()),
        *voice_rows(summary.voices),
        *best_rows(summary.best),
        ("splits", ", ".join(f"{name} {clips:,}" for name, clips in summary.splits.items())),
        ("configs", ", ".join(summary.configs)),
        ("features", f"{summary.computed:,} computed, {summary.reused:,} reused"),
    ]
    if summary.tokens_changed:
        rows.append(("tokens", f"changed in {output.count(summary.tokens_changed, 'clip')}"))
    output.say_table(rows, indent="  ")
    _print_rejections(summary, f", listed in {target / 'rejected.jsonl'}")
    output.say("Next:")
    steps = [
        ("load it", f"datasets.load_dataset({str(target)!r}, {summary.configs[1]!r})"),
        ("review it", shell.command("review", target)),
        ("publish it", shell.command("push", target, "org/name", "--version", "v1.0.0")),
    ]
    output.say_table(steps, indent="  ")


def _reading(summary: "BuildSummary") -> list[tuple[str, str]]:
    rows = [(f"read {name} as", layout) for name, layout in summary.sources.items()]
    rows = rows or [("read as", f"{summary.layout}: {','.join(summary.columns)}")]
    return rows + _worth_knowing(summary)


def _worth_knowing(summary: "BuildSummary") -> list[tuple[str, str]]:
    rows = []
    if summary.languages:
        found = " (found; change it with --language)" * summary.language_found
        rows.append(("language", ", ".join(summary.languages) + found))
    if summary.aligned:
        rows.append(("aligned", f"{output.count(summary.aligned, 'clip')} (project/alignments)"))
    if summary.left_out_columns:
        rows.append(("left out", f"{', '.join(summary.left_out_columns)} (store them with --keep)"))
    if summary.unused_folders:
        folders = ", ".join(summary.unused_folders[:5])
        rows.append(("not used", f"the clips of the same names in {folders} (choose with --audio-dir)"))
    if summary.unnamed_audio:
        files = output.count(summary.unnamed_audio, "audio file")
        rows.append(("not used", f"{files} that no line names, such as {summary.first_unnamed_audio}"))
    return rows


def _print_preview(summary: "BuildSummary") -> None:
    columns = f"--columns {summary.columns_option}" if summary.columns_option else ", ".join(summary.columns)
    output.say(f"Layout: {summary.layout} ({columns})")
    for row in summary.preview:
        output.say(f"line {row['line']}")
        cells = {
            name: " ".join(map(str, cell)) if isinstance(cell, tuple) else cell for name, cell in row.items()
        }
        shown = [
            (name, "not found" if cell is None else cell) for name, cell in cells.items() if name != "line"
        ]
        output.say_table(shown, indent="  ")
    output.say_table(_reading(summary)[not summary.sources :] + voice_rows(summary.voices))
    if not summary.refusal:
        lines = output.count(summary.clips + summary.rejected, "line")
        output.say(
            f"Audio found for {summary.clips:,} of {lines}, and they pass every check before decoding."
        )
    _print_rejections(summary, "")
    output.say("Nothing was written.")


def _print_rejections(summary: "BuildSummary", where: str) -> None:
    if summary.rejected:
        output.say(f"Rejected {output.count(summary.rejected, 'line')}{where}")
        rows = [
            (
                f"{summary.reasons[first.reason]:,} {first.reason}",
                f"{first.place}: {first.detail}",
            )
            for first in summary.first_rejections
        ]
        output.say_table(rows, indent="  ")
