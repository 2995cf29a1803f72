"""The audit and show commands."""

import typer

app = typer.Typer()
