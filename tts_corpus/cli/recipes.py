"""The recipes command."""

import typer

from tts_corpus.cli import output

app = typer.Typer()


@app.command()
def recipes() -> None:
    """List the named spectrogram recipes."""
    from tts_corpus.audio.named import NAMED
    from tts_corpus.audio.recipe import Recipe

    settings = "name sample_rate n_fft hop_length win_length n_mels fmin fmax padding mel_scale log pad_value"
    rows = [[getattr(Recipe.named(name), setting) for setting in settings.split()] for name in NAMED]
    shown = [[f"{value:.5g}" if isinstance(value, float) else value for value in row] for row in rows]
    output.say_table([settings.split(), *shown])
