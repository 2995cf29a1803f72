"""The sample command."""

import typer

app = typer.Typer()
