"""The audit and show commands."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json, with_options
from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.options.groups import WorkerOptions

app = typer.Typer()

_Corpus = Annotated[str, typer.Argument(help="A built folder or org/name[@version].")]
_WORST = 10


@app.command()
@with_options(WorkerOptions)
def audit(
    corpus: _Corpus,
    page: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the report, one HTML file.")
    ] = None,
    as_json: Json = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="error|warning|CHECKS", help="Exit with 1 if there is such a finding."),
    ] = None,
    text_check: Annotated[bool, typer.Option(help="Align each text to its audio; the slowest check.")] = True,
    **options: Any,
) -> None:
    """Find the bad clips, worst first."""
    from tts_corpus.corpus.reader import Reader
    from tts_corpus.options.parsing import validated
    from tts_corpus.report.audit import run
    from tts_corpus.report.audit.findings import read_gate
    from tts_corpus.workers import local_workers

    gate = read_gate(fail_on or (), text_check=text_check)
    jobs, reader = validated(options).jobs, Reader(corpus)
    page = page and _prepared(page, ".html", ".htm")
    with local_workers(jobs) as workers:
        result = run.audit(reader, text_check=text_check, workers=workers)
        if page:
            from tts_corpus.report.audit.page import write_page

            write_page(result, page, Path(corpus).resolve().name if Path(corpus).is_dir() else corpus)
    found = result.as_json()
    if as_json:
        output.say_json(found)
    else:
        _summarise(found, corpus, page)
    if failing := [f for f in found["findings"] if gate & {f["check"], f["severity"]}]:
        raise CorpusError(
            f"--fail-on matches {output.count(len(failing), 'finding')}. "
            f"The worst is {failing[0]['id']}: {failing[0]['detail']}"
        )


def _summarise(found: dict[str, Any], corpus: str, page: Path | None) -> None:
    findings = found["findings"]
    output.say(f"Audited {output.count(found['clips'], 'clip')}: {found['flagged']:,} flagged")
    output.say_table(((check, f"{number:,}") for check, number in found["checks"].items()), indent="  ")
    if findings:
        output.say("Worst first:")
        output.say_table(((f["id"], f["severity"], f["detail"]) for f in findings[:_WORST]), indent="  ")
    for note in found["notes"]:
        output.say(f"Note: {note}")
    if page:
        output.say(f"Wrote {page}")
    elif findings:
        output.say(f"To listen to them: {output.command('audit', corpus, '-o', 'report.html')}")


@app.command()
def show(
    corpus: _Corpus,
    clip_id: Annotated[str, typer.Argument(metavar="ID", help="The clip's id.")],
    picture: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="The PNG. [default: ID.png]")
    ] = None,
    wav: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also turn the stored mel, or codes, back into sound.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="[default: the first]")] = None,
    codec: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Make --wav from this codec's tokens, not from the mel."),
    ] = None,
) -> None:
    """Draw one clip's mel, tokens, durations and pitch."""
    from tts_corpus.corpus.reader import Reader
    from tts_corpus.report.show import draw, read_clip, write_sound
    from tts_corpus.report.show_codes import write_decoded

    reader = Reader(corpus)
    if recipe in reader.manifest.codecs:  # load_dataset takes both as configs, so people do too.
        recipe, codec = None, codec or recipe
    if codec and not wav:
        raise OptionError("A codec's tokens are for listening to. Add --wav FILE.")
    clip = read_clip(reader, clip_id, recipe)
    picture = _prepared(picture or Path(re.sub(r"[^\w.-]", "_", clip_id).lstrip(".") + ".png"), ".png")
    wav = wav and _prepared(wav, ".wav")
    draw(clip, picture)
    output.say(f"Wrote {picture}")
    if wav and codec:
        write_decoded(reader, clip_id, codec, wav)
        output.say(f"Wrote {wav}, from the codes")
    elif wav:
        write_sound(clip, wav)
        output.say(f"Wrote {wav}")
        for name in reader.manifest.codecs:
            output.say(f"That is the mel. To hear the codes, add --codec {name}")


def _prepared(path: Path, *suffixes: str) -> Path:
    """Checked before the work starts. The suffix keeps a slip from overwriting a transcript or a shard."""
    path = path.expanduser()
    if path.is_dir() or path.suffix.lower() not in suffixes:
        raise OptionError(f"Cannot write {path}: give a file name that ends in {suffixes[0]}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
