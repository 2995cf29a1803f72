"""The commands that look into a corpus or a source: stats, vocab, encode and recipes."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json, Overwrite, with_options
from tts_corpus.options.groups import CountOptions, FigureOptions, ReadingOptions, TextOptions
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import CorpusError
from tts_corpus.runtime.wording import listed

app = typer.Typer()

_BAR_WIDTH = 40
_MOST_LISTED = 20


Sources = Annotated[
    list[str], typer.Argument(help="A built folder, org/name[@version], a transcript, or TFRecord files.")
]


@app.command()
@with_options(CountOptions, ReadingOptions, TextOptions)
def vocab(
    source: Sources,
    target: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output."),
    ] = None,
    counts: Annotated[bool, typer.Option("--counts", help="Add a tab and each symbol's count.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """List the symbols by id, one a line, as build --vocab reads them."""
    from tts_corpus.exporting.folder import name_list
    from tts_corpus.inspecting.stats import take_census
    from tts_corpus.runtime.owned import OwnedFile

    census = take_census(source, audio=False, **options)
    if not census.symbols:
        raise CorpusError(f"{source[0]} holds audio without text, so it has no vocabulary.")
    if census.rejected:
        output.note(f"Warning: some lines are left out: {_listed(census.rejected)}.")
    content = name_list(census.symbols, census.counts if counts else None)
    if target:
        inputs = _inputs(source, **options)
        OwnedFile(target.expanduser(), overwrite, inputs).write(content)
        output.note(f"Wrote {output.count(len(census.symbols), 'symbol')} to {target}")
    if as_json:
        output.say_json({"symbols": census.symbols, "counts": census.counts})
    elif not target and sys.stdout.isatty():
        output.say(content.decode().removesuffix("\n"))
    elif not target:
        sys.stdout.buffer.write(content)  # Into a pipe it is a file: UTF-8 and exact, whatever the locale.


@app.command()
@with_options(FigureOptions, CountOptions, ReadingOptions, TextOptions)
def stats(
    source: Sources,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show a corpus's size, its clips' lengths and its rare symbols."""
    from tts_corpus.inspecting.stats import stats as run

    figures = run(source, **options)
    if as_json:
        output.say_json(figures)
        return
    _print_totals(figures, options["rare"])
    _print_lengths(f"Frames ({figures['recipe']})" if figures["recipe"] else "Frames", figures["frames"])
    _print_lengths("Tokens", figures["tokens"])
    _print_losses(figures, {name: options.get(name) for name in ("max_frames", "max_tokens")})


def _inputs(sources: list[str], schema: str | None = None, **options: Any) -> Iterator[str | Path]:
    from tts_corpus.clips.freshness import corpus_files, source_files
    from tts_corpus.options.settings import load_settings

    given = {name: value for name, value in options.items() if name not in ("split", "tokens")}
    yield from [*sources, *filter(None, [options.get("vocab")])]
    for source in sources:
        yield from Path(source).glob("*.tfrecord") if schema else corpus_files(source)
    if not schema:
        with suppress(CorpusError):  # A corpus on the Hub.
            yield from source_files(load_settings(sources, given))


def _listed(counts: Mapping[str, int], spell: Callable[[str], str] = str) -> str:
    return listed((f"{spell(name)} {number:,}" for name, number in counts.items()), _MOST_LISTED)


def _print_totals(figures: Mapping[str, Any], rare: int) -> None:
    hours = "not known"
    if figures["hours"] is not None:
        hours = f"{figures['hours']:,.2f} ({figures['hours'] * 60:,.1f} minutes)"
        if figures["timed_clips"] < figures["clips"]:
            hours += f", in the {output.count(figures['timed_clips'], 'clip')} of known length"
        if trimmed := figures.get("trimmed_hours"):
            hours += f", and {trimmed:,.2f} ({trimmed * 60:,.1f} minutes) once trimmed"
    speakers = f"{figures['speakers']:,} ({_listed(figures['clips_by_speaker'])})"
    rows = [
        (
            "Clips",
            f"{figures['clips']:,}" + (f" ({_listed(figures['splits'])})" if figures["splits"] else ""),
        ),
        ("Hours", hours),
        ("Speakers", speakers if figures["speakers"] else "none named"),
        ("Symbols", f"{figures['symbols']:,}, of which {figures['used_symbols']:,} are used"),
        (f"Rare (under {rare:,})", _listed(figures["rare_symbols"], repr) or "none"),
    ]
    rows += [(f"Column {name}", _described(column)) for name, column in figures["columns"].items()]
    for name, codec in figures.get("codecs", {}).items():
        frames = f"{codec['frames']:,} frames, {codec['frame_rate']:.4g} a second"
        rows.append(
            (f"Codec {name}", f"{frames}, with {codec['codebooks']} codebooks of {codec['codebook_size']:,}")
        )
    if figures["rejected"]:
        rows.append(("A build would reject", _listed(figures["rejected"])))
    output.say_table(rows)


def _described(column: dict[str, Any]) -> str:
    shown = _listed(column.get("clips", {})) or column["type"]
    if "mean" in column:
        shown = ", ".join(f"{name} {column[name]:g}" for name in ("min", "mean", "max"))
    return shown + (f"; missing in {output.count(column['missing'], 'clip')}" if column["missing"] else "")


def _print_lengths(title: str, spread: Mapping[str, Any] | None) -> None:
    output.say()
    if spread is None:
        output.say(f"{title}: not known")
        return
    marks = ", ".join(f"{name} {round(value):,}" for name, value in spread.items() if name != "histogram")
    output.say(f"{title}: {marks}")
    tallest = max(part["clips"] for part in spread["histogram"])
    rows = [
        (
            f"{part['from']}-{part['to']}",
            f"{part['clips']:,}",
            "#" * -(-part["clips"] * _BAR_WIDTH // tallest),
        )
        for part in spread["histogram"]
    ]
    output.say_table(rows, indent="  ")


def _print_losses(figures: Mapping[str, Any], limits: dict[str, int | None]) -> None:
    causes = {name: f"--{name.replace('_', '-')} {limit}" for name, limit in limits.items() if limit}
    if causes:
        output.say()
    if len(causes) > 1:
        causes["clips"] = "Both together"
    for name, cause in causes.items():
        if (lost := figures["lost"][name]) is None:
            output.say(f"{cause}: these lengths are not known")
        else:
            clips = figures["clips"]
            output.say(f"{cause} would lose {lost:,} of {output.count(clips, 'clip')} ({lost / clips:.1%})")


@app.command()
def encode(
    corpus: Annotated[str, typer.Argument(help="A built folder or org/name[@version].")],
    text: Annotated[str, typer.Argument(help="A text; or phones, where the transcript gave them.")],
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="For speaker-dependent phones.")] = None,
    g2p: Annotated[
        str | None, typer.Option("--g2p", metavar="auto|espeak|festival", help="[default: as built]")
    ] = None,
    language: Annotated[str | None, typer.Option(metavar="CODE", help="[default: as built]")] = None,
    lexicon: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="More pronunciations. Repeatable.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the ids and their symbols as JSON.")] = False,
) -> None:
    """Print the token ids of a text, as training saw them.

    A mark, stress or length that the corpus lacks becomes the nearest one that it has, with a warning.
    """
    from tts_corpus.corpus.corpus import Corpus

    opened = Corpus(corpus)
    with progress.hidden():
        ids = opened.encode(text, speaker=speaker, g2p=g2p, language=language, lexicon=lexicon)
    if as_json:
        output.say_json({"ids": ids, "symbols": opened.vocab.decode(ids)})
    else:
        output.say(" ".join(map(str, ids)))


@app.command()
def recipes() -> None:
    """List the named spectrogram recipes."""
    from tts_corpus.audio.named import NAMED
    from tts_corpus.audio.recipe import Recipe

    settings = "name sample_rate n_fft hop_length win_length n_mels fmin fmax padding mel_scale log pad_value"
    rows = [[getattr(Recipe.named(name), setting) for setting in settings.split()] for name in NAMED]
    shown = [[f"{value:.5g}" if isinstance(value, float) else value for value in row] for row in rows]
    output.say_table([settings.split(), *shown])
