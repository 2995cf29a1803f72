"""The audit and show commands."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json, Overwrite, with_options
from tts_corpus.options.groups import ClusterOptions, WorkerOptions
from tts_corpus.runtime import shell
from tts_corpus.runtime.errors import OptionError
from tts_corpus.runtime.files import is_device_name

app = typer.Typer()

_Corpus = Annotated[str, typer.Argument(help="A built folder or org/name[@version].")]
_WORST = 10


@app.command()
@with_options(WorkerOptions, ClusterOptions)
def audit(
    corpus: _Corpus,
    page: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the report, one HTML file.")
    ] = None,
    scores: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write every measurement of every clip, as CSV or Parquet."),
    ] = None,
    as_json: Json = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="error|warning|CHECKS", help="Exit with 1 if there is such a finding."),
    ] = None,
    text_check: Annotated[bool, typer.Option(help="Align each text to its audio; the slowest check.")] = True,
    asr: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Also check each text with a recogniser: Whisper or a CTC model."),
    ] = None,
    overlap_model: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Find cross-talk with onnx-community/pyannote-segmentation-3.0."),
    ] = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda", help="Where the recogniser runs.")] = "cpu",
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Find the bad clips, worst first."""
    from tts_corpus.auditing import command
    from tts_corpus.auditing.findings import enforce_gate, read_gate

    gate = read_gate(fail_on or (), text_check=text_check, asr=bool(asr))
    found = command.audit(
        corpus,
        page,
        scores=scores,
        text_check=text_check,
        asr=asr,
        overlap_model=overlap_model,
        device=device,
        overwrite=overwrite,
        **options,
    )
    if as_json:
        output.say_json(found)
    else:
        _summarise(found, corpus, page, scores)
    enforce_gate(gate, found["findings"])


def _summarise(found: dict[str, Any], corpus: str, page: Path | None, scores: Path | None) -> None:
    findings = found["findings"]
    output.say(f"Audited {output.count(found['clips'], 'clip')}: {found['flagged']:,} flagged")
    output.say_table(((check, f"{number:,}") for check, number in found["checks"].items()), indent="  ")
    if findings:
        output.say("Worst first:")
        output.say_table(((f["id"], f["severity"], f["detail"]) for f in findings[:_WORST]), indent="  ")
    for note in found["notes"]:
        output.say(f"Note: {note}")
    for path in filter(None, (scores, page)):
        output.say(f"Wrote {path}")
    if findings and Path(corpus).expanduser().is_dir():
        output.say(f"To hear and mend them: {shell.command('review', corpus)}")
    elif findings and not page:
        output.say(f"To listen to them: {shell.command('audit', corpus, '-o', 'report.html')}")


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
    recording: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the real recording as a WAV. Alone, it draws no picture."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw one clip's mel, tokens and pitch, or write its sound."""
    from tts_corpus.clips.freshness import corpus_files
    from tts_corpus.corpus.reader import Reader
    from tts_corpus.inspecting.show import decoded_wav, draw, mel_wav, read_clip, recording_wav
    from tts_corpus.runtime.owned import prepared, write_files

    reader = Reader(corpus)
    if recipe in reader.manifest.codecs:  # load_dataset takes both as configs, so people do too.
        recipe, codec = None, codec or recipe
    if codec and not wav:
        raise OptionError("A codec's tokens are for listening to. Add --wav FILE.")
    if wav and recording and wav.expanduser().resolve() == recording.expanduser().resolve():
        raise OptionError("--wav and --recording write different sounds. Give each its own file.")
    real, remade = (
        prepared(path, ".wav", overwrite=overwrite, inputs=corpus_files(corpus)) if path else None
        for path in (recording, wav)
    )
    files = [(real, recording_wav(reader, clip_id))] if real else []
    if picture or wav or recipe or not recording:
        clip = read_clip(reader, clip_id, recipe)
        name = re.sub(r"[^\w.-]", "_", clip_id).lstrip(".") + ".png"
        picture = picture or Path("_" * is_device_name(name) + name)
        files.append((prepared(picture, ".png", overwrite=overwrite), draw(clip)))
        if remade:
            files.append((remade, decoded_wav(reader, clip_id, codec) if codec else mel_wav(clip)))
    write_files(files)
    for file, _ in files:
        output.say(f"Wrote {file.path}" + ", from the codes" * bool(codec and file is remade))
    for name in reader.manifest.codecs if wav and not codec else ():
        output.say(f"That is the mel. To hear the codes, add --codec {name}")
