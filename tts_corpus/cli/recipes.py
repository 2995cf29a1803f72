"""The recipes command."""

import typer

app = typer.Typer()
