"""The align command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tts_corpus.cli import output

if TYPE_CHECKING:
    from tts_corpus.dataset.align import AlignSummary

app = typer.Typer()


@app.command()
def align(
    source: Annotated[Path, typer.Argument(help="A transcript, a folder that holds one, or a corpus.toml.")],
    target: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the TextGrids.")
    ],
    g2p: Annotated[
        str | None, typer.Option(metavar="espeak|festival", help="Make phones from the text.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="The language for --g2p, such as de.")
    ] = None,
    lexicon: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Pronunciations that override --g2p.")
    ] = None,
    normalizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="default, lower, dctts or english.")
    ] = None,
    audio_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the audio is, if not near the transcript.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The transcript's columns, such as id,raw_text,text.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="The transcript's encoding, if not UTF-8 or UTF-16.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this model.npz, or this folder's, without training."),
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Train afresh although DIR has a model. Old times will move.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="Worker processes. [default: one a core]")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as one JSON object.")] = False,
) -> None:
    """Find the times of phones and words, and write TextGrids.

    The aligner trains on the corpus itself. It aligns the phones of --g2p, else those of the transcript,
    else letters. Aligning into the same folder again reuses its model, so old clips keep their times.
    """
    from tts_corpus.dataset.align import align_source

    summary = align_source(
        source,
        target,
        model=model,
        retrain=retrain,
        g2p=g2p,
        language=language,
        lexicon=lexicon,
        normalizer=normalizer,
        audio_dir=audio_dir,
        columns=columns,
        encoding=encoding,
        jobs=jobs,
    )
    if as_json:
        output.say_json(asdict(summary))
        return
    _print_summary(summary, target)
    reading = {"--audio-dir": audio_dir, "--columns": columns, "--encoding": encoding}
    if g2p:
        # With the same G2P, the build's tokens keep their word boundaries and punctuation.
        reading |= {"--g2p": g2p, "--language": language, "--lexicon": lexicon}
    flags = [word for pair in {**reading, "--normalizer": normalizer}.items() if pair[1] for word in pair]
    output.say("Next:")
    output.say(
        "  "
        + output.command(
            "build", source, "-o", "out", "--alignments", target, *flags, "--recipe", "fastspeech2"
        )
    )


def _print_summary(summary: "AlignSummary", target: Path) -> None:
    from tts_corpus.dataset.align_folder import FAILED, MODEL
    from tts_corpus.dataset.symbols import SCORES

    clips = f"{output.count(summary.clips, 'clip')} ({summary.seconds / 60:,.1f} minutes)"
    output.say(f"Aligned the {summary.tokens} of {clips} in {target}")
    lowest = ", ".join(f"{row['id']} ({row['score']:.1f})" for row in summary.worst[:3])
    rows = [
        ("model", f"{'trained' if summary.trained else 'reused'}, saved as {target / MODEL}"),
        ("lowest scores", f"{lowest}; all are in {target / SCORES}"),
    ]
    output.say_table(rows, indent="  ")
    if summary.failed:
        output.say(f"Could not align {output.count(summary.failed, 'line')}, listed in {target / FAILED}")
        failures = [(one.reason, f"line {one.line} ({one.id}): {one.detail}") for one in summary.failures]
        output.say_table(failures, indent="  ")
