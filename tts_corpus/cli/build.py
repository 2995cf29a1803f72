"""The build command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json, with_options
from tts_corpus.errors import OptionError
from tts_corpus.options.groups import Options

if TYPE_CHECKING:
    from tts_corpus.building.summary import BuildSummary

app = typer.Typer()


@app.command()
@with_options(Options)
def build(
    source: Annotated[Path, typer.Argument(help="A transcript, a folder that holds one, or a corpus.toml.")],
    target: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to build into.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Turn a transcript and its audio into a dataset.

    Building into the same folder again redoes only what changed.
    """
    from tts_corpus.building.build import build as run

    if target is None and not options.get("dry_run"):
        raise OptionError("Say where to build, with -o DIR.")
    try:
        summary = run(source, target or Path(), **options)
    except KeyboardInterrupt:
        output.note("Interrupted. Nothing is lost: the same command goes on from the finished shards.")
        raise typer.Exit(130) from None
    if as_json:
        output.say_json(asdict(summary))
    elif summary.configs:
        _print_summary(summary, target or Path())
    else:
        _print_preview(summary)


def _print_summary(summary: "BuildSummary", target: Path) -> None:
    seconds = summary.seconds
    length = f"{seconds / 3600:,.1f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"
    output.say(f"Built {output.count(summary.clips, 'clip')} ({length}) in {target}")
    rows = [
        ("read as", f"{summary.layout}: {','.join(summary.columns)}"),
        ("splits", ", ".join(f"{name} {clips:,}" for name, clips in summary.splits.items())),
        ("configs", ", ".join(summary.configs)),
        ("features", f"{summary.computed:,} computed, {summary.reused:,} reused"),
    ]
    output.say_table(rows, indent="  ")
    _print_rejections(summary, f", listed in {target / 'rejected.jsonl'}")
    output.say("Next:")
    steps = [
        ("load it", f"datasets.load_dataset({str(target)!r}, {summary.configs[1]!r})"),
        ("check it", output.command("audit", target, "-o", "report.html")),
        ("publish it", output.command("push", target, "org/name", "--version", "v1.0.0")),
    ]
    output.say_table(steps, indent="  ")


def _print_preview(summary: "BuildSummary") -> None:
    output.say(f"Layout: {summary.layout} (--columns {','.join(summary.columns)})")
    for row in summary.preview:
        output.say(f"line {row['line']}")
        cells = {
            name: " ".join(map(str, cell)) if isinstance(cell, tuple) else cell for name, cell in row.items()
        }
        shown = [
            (name, "not found" if cell is None else cell) for name, cell in cells.items() if name != "line"
        ]
        output.say_table(shown, indent="  ")
    output.say(
        f"Audio found for {summary.clips:,} of {output.count(summary.clips + summary.rejected, 'line')}."
    )
    _print_rejections(summary, "")
    output.say("Nothing was written.")


def _print_rejections(summary: "BuildSummary", where: str) -> None:
    if summary.rejected:
        output.say(f"Rejected {output.count(summary.rejected, 'line')}{where}")
        rows = [
            (
                f"{summary.reasons[first.reason]:,} {first.reason}",
                f"line {first.line} ({first.id}): {first.detail}",
            )
            for first in summary.first_rejections
        ]
        output.say_table(rows, indent="  ")
