"""The build command. Its flags are made from the fields of Options."""

import inspect
from dataclasses import Field, asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_origin

import typer

from tts_corpus.cli import output
from tts_corpus.dataset.options import Options
from tts_corpus.errors import OptionError

if TYPE_CHECKING:
    from tts_corpus.dataset.summary import BuildSummary

app = typer.Typer()


def build(
    source: Annotated[Path, typer.Argument(help="A transcript, a folder that holds one, or a corpus.toml.")],
    target: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="The folder to build into.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
    **options: Any,
) -> None:
    """Turn a transcript and its audio into a dataset.

    Building into the same folder again redoes only what changed.
    """
    from tts_corpus.dataset.build import build as run

    if target is None and not options["dry_run"]:
        raise OptionError("Say where to build, with -o DIR.")
    try:
        summary = run(
            source, target or Path(), **{name: given for name, given in options.items() if given != []}
        )
    except KeyboardInterrupt:
        output.note("Interrupted. Nothing is lost: the same command goes on from the finished shards.")
        raise typer.Exit(130) from None
    if as_json:
        output.say_json(asdict(summary))
    elif summary.configs:
        _print_summary(summary, target or Path())
    else:
        _print_preview(summary)


def _flag(field: Field[Any]) -> inspect.Parameter:
    """Values go on as typed, to be checked with those of corpus.toml. None stands for a flag not given."""
    about = field.metadata
    kind = list[str] if get_origin(field.type) is tuple else str if about["metavar"] else bool
    names = about.get("flags", ["--" + field.name.replace("_", "-")])
    option = typer.Option(*names, metavar=about["metavar"], help=about["help"], show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


_parameters = [*inspect.signature(build).parameters.values()][:-1]
_parameters += [_flag(field) for field in fields(Options) if field.metadata]
build.__signature__ = inspect.Signature(_parameters)  # type: ignore[attr-defined]
build.__annotations__ = {parameter.name: parameter.annotation for parameter in _parameters}
app.command()(build)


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
