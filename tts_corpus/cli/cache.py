"""The cache command."""

from pathlib import Path
from typing import Annotated

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json

app = typer.Typer()


@app.command()
def cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Empty the cache, and delete the outdated copies.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show or clear the cache, and outdated copies of loaded corpora."""
    from tts_corpus.corpus import copies
    from tts_corpus.runtime.cache import clear_results, size_limit
    from tts_corpus.runtime.cache_folder import cache_folder, size_of

    folder: Path | None = None
    problem = None
    try:
        folder = cache_folder()
    except OSError as error:
        problem = str(error)

    def measure() -> tuple[list[Path], int, int]:
        outdated = copies.outdated_copies()
        return outdated, size_of(folder) if folder else 0, sum(map(size_of, outdated))

    outdated, size, copies_size = measure()
    before = size + copies_size
    if clear:
        for copy in outdated:
            copies.delete_copy(copy)
        if folder:
            copies.forget_gone_versions()
            clear_results(folder)
        outdated, size, copies_size = measure()
    freed = max(before - size - copies_size, 0)

    if as_json:
        output.say_json(
            {
                "folder": folder and str(folder),
                "problem": problem,
                "bytes": size,
                "limit_bytes": size_limit(),
                "outdated_copies": list(map(str, outdated)),
                "outdated_bytes": copies_size,
                "freed_bytes": freed,
            }
        )
        return
    if clear:
        output.say(f"Freed {_size(freed)}.")
    output.say_table(
        [
            ("Cache", folder or f"None: {problem}. Set TTS_CORPUS_CACHE to a folder that you can write to."),
            ("Size", f"{_size(size)}, of at most {_size(size_limit())}"),
            ("Outdated copies", f"{len(outdated)}, with {_size(copies_size)}, in {copies.datasets_cache()}"),
        ]
    )
    if before and not clear:
        output.say("To delete both: tts-corpus cache --clear")


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)
