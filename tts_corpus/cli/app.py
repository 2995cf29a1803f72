"""The entry point. Commands import their work inside the function, so that --help loads nothing heavy."""

import atexit
import gc
import logging
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tts_corpus._version import __version__
from tts_corpus.cli import (
    align,
    audit,
    build,
    cache,
    cut,
    export,
    hub,
    output,
    review,
    sample,
    stats,
)
from tts_corpus.runtime import progress, shell
from tts_corpus.runtime.errors import CorpusError, OptionError, OverwriteError


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """typer takes an EOFError for the end of a user's typing, and would say only "Aborted!"."""
        try:
            return super().invoke(ctx)
        except EOFError as error:
            raise CorpusError(
                f"A file is empty or cut short ({error}). It was being read by:\n"
                + "".join(traceback.format_tb(error.__traceback__)[-3:]).rstrip()
            ) from error


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (sample, cut, build, align, audit, review, stats, hub, export, cache):
    app.add_typer(module.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        output.say(f"tts-corpus {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn recordings and their text into a training set for text-to-speech.

    \b
    To try it:
      tts-corpus sample recordings --chapter
      tts-corpus build recordings -o voice --for piper
    """
    from tts_corpus.runtime.cache import size_limit

    size_limit()  # A wrong limit stops the command now, not in the middle of its work.


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Exit status: 0 done, 1 a fault in the data or the environment, 2 wrong usage."""
    if arguments is None:
        # Python's defaults have the collector walk all imported modules many times, and once more at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    output.escape_what_cannot_be_encoded()
    logger, handler = logging.getLogger("tts_corpus"), output.WarningPrinter()
    logger.addHandler(handler)
    shown = progress.display.set(output.progress_bar)
    try:
        app(arguments, prog_name="tts-corpus")
    except (CorpusError, OSError) as error:
        output.note(f"Error: {error}")
        if isinstance(error, OverwriteError):
            words = sys.argv[1:] if arguments is None else arguments
            output.note(f"To go on all the same:\n  {shell.command(*words, '--overwrite')}")
        sys.exit(2 if isinstance(error, OptionError) else 1)
    finally:
        progress.display.reset(shown)
        logger.removeHandler(handler)
