"""The push, versions, diff and verify commands."""

import typer

app = typer.Typer()
