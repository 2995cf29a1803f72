"""The export command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from tts_corpus.cli import output

app = typer.Typer()


def _value(metavar: str, help: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=help, show_default=False)


@app.command()
def export(
    corpus: Annotated[str, typer.Argument(help="A built folder, or org/name[@version].")],
    target: Annotated[Path, _value("DIR", "A new or empty folder, or an earlier export.", "--output", "-o")],
    format: Annotated[str, _value("tfrecord|torch|npy|ljspeech", "What to write.")],
    schema: Annotated[str | None, _value("vits|sequence|las|t2t", "tfrecord: the records' layout.")] = None,
    recipe: Annotated[
        str | None, _value("NAME", "One of the corpus's recipes. [default: the trainer's own, or the first]")
    ] = None,
    split: Annotated[
        list[str] | None, _value("NAME", "A split to export; repeatable. [default: all]")
    ] = None,
    shard_mb: Annotated[float | None, _value("MB", "tfrecord, torch: a file's size. [default: 128]")] = None,
    names: Annotated[
        list[str] | None, _value("SPLIT=NAME", "tfrecord, torch: how a split's files begin; repeatable.")
    ] = None,
    compression: Annotated[str | None, _value("none|GZIP|ZLIB", "tfrecord. [default: none]")] = None,
    blanks: Annotated[bool, typer.Option("--blanks", help="vits: put id 0 around every token.")] = False,
    pad: Annotated[bool, typer.Option(help="vits: give all records of a split one size.")] = True,
    pad_tokens: Annotated[int | None, _value("N", "vits: pad text to N. [default: the longest]")] = None,
    pad_samples: Annotated[int | None, _value("N", "vits: pad wav to N. [default: the longest]")] = None,
    symmetric_window: Annotated[
        bool, typer.Option("--symmetric-window", help="vits: make spec with the window of vits-jax.")
    ] = False,
    go_eos: Annotated[
        bool, typer.Option("--go-eos", help="sequence: use the start, end and lengths of e2e_asr.")
    ] = False,
    audio: Annotated[bool, typer.Option("--audio", help="torch: add each clip's waveform.")] = False,
    reduction: Annotated[
        int | None, _value("R", "npy: coarse mels keep one frame in R. [default: 4]")
    ] = None,
    guide_width: Annotated[float | None, _value("G", "npy: the attention guides' g. [default: 0.2]")] = None,
    sample_rate: Annotated[
        int | None, _value("HZ", "ljspeech: the wavs' rate. [default: the recipe's]")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
) -> None:
    """Write a corpus in a format that another trainer reads."""
    from tts_corpus.export.run import export_corpus

    summary = export_corpus(
        corpus,
        target,
        format=format,
        schema=schema,
        recipe=recipe,
        split=",".join(split) if split else None,
        shard_mb=shard_mb,
        names=dict(entry.partition("=")[::2] for entry in names) if names else None,
        compression=compression,
        blanks=blanks,
        pad=pad,
        pad_tokens=pad_tokens,
        pad_samples=pad_samples,
        symmetric_window=symmetric_window,
        go_eos=go_eos,
        audio=audio,
        reduction=reduction,
        guide_width=guide_width,
        sample_rate=sample_rate,
    )
    if as_json:
        output.say_json(asdict(summary))
        return
    output.say(f"Exported {output.count(summary.clips, 'clip')} to {target}")
    rows = [
        ("format", f"{format}, schema {schema}" if schema else format),
        ("recipe", summary.recipe),
        ("splits", ", ".join(f"{name} {clips:,}" for name, clips in summary.splits.items())),
    ]
    output.say_table(rows, indent="  ")
