"""The vocab and stats commands."""

import typer

app = typer.Typer()
