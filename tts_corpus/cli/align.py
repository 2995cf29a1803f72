"""The align command."""

import typer

app = typer.Typer()
