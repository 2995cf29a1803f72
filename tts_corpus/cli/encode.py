"""The encode command."""

import typer

app = typer.Typer()
