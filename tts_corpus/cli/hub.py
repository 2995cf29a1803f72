"""The push, versions, diff and verify commands."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from tts_corpus.cli import output
from tts_corpus.cli.flags import Json
from tts_corpus.runtime.wording import listed

if TYPE_CHECKING:
    from tts_corpus.publishing.destination import Gate
    from tts_corpus.publishing.diff import Difference
    from tts_corpus.publishing.push import PushSummary

app = typer.Typer()

_Corpus = Annotated[str, typer.Argument(help="A built folder or org/name[@version].")]
_Repo = Annotated[str, typer.Argument(help="A dataset on the Hugging Face Hub, as org/name.")]
_SHOWN = 10


@app.command()
def push(
    folder: Annotated[Path, typer.Argument(help="A built folder, or an export in the format hf.")],
    repo: _Repo,
    version: Annotated[str, typer.Option("--version", metavar="TAG", help="Such as v1.0.0. It never moves.")],
    public: Annotated[
        bool, typer.Option("--public", help="Make a new repository public, or push into one that is.")
    ] = False,
    gate: Annotated[
        str | None,
        typer.Option(
            "--gate",
            metavar="manual|auto",
            help="Let in only those who accept the card's terms. With manual, you also approve each of them.",
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option("--force", help="Allow other ids or splits than those published, or another dataset."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would be sent, and send nothing.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Publish a built folder on the Hub, as a tagged version.

    The token comes from `hf auth login` or HF_TOKEN. After any failure, run the same command again.
    """
    from tts_corpus.publishing.push import push as run

    try:
        summary = run(
            folder,
            repo,
            version=version,
            public=public,
            gate=cast("Gate | None", gate),
            force=force,
            dry_run=dry_run,
        )
    except KeyboardInterrupt:
        output.note("Interrupted. Readers see a whole version, and the same command finishes the push.")
        raise typer.Exit(130) from None
    if as_json:
        output.say_json(asdict(summary))
    else:
        _print_push(summary)


@app.command()
def versions(repo: _Repo, as_json: Json = False) -> None:
    """List the published versions of a corpus."""
    from tts_corpus.publishing.versions import versions as run

    found = run(repo)
    if as_json:
        output.say_json({"repo": repo, "versions": [asdict(one) for one in found]})
    elif not found:
        output.say(f"{repo} has no versions yet. Publish one with tts-corpus push.")
    else:
        rows = [
            (one.version, one.commit[:8], f"{one.clips:,}", f"{one.hours:,.2f}", ", ".join(one.recipes))
            if one.recipes is not None
            else (one.version, one.commit[:8], "-", "-", "(no corpus that this release reads)")
            for one in found
        ]
        output.say_table([("version", "commit", "clips", "hours", "recipes"), *rows])


@app.command()
def diff(before: _Corpus, after: _Corpus, as_json: Json = False) -> None:
    """Compare two folders or versions, without downloading audio."""
    from tts_corpus.publishing.diff import diff as run

    difference = run(before, after)
    if as_json:
        output.say_json(asdict(difference))
    else:
        _print_difference(difference)


@app.command()
def verify(corpus: _Corpus, as_json: Json = False) -> None:
    """Check that every file is whole, and that the columns agree."""
    from tts_corpus.publishing.verify import verify as run

    verdict = run(corpus)
    if as_json:
        output.say_json(asdict(verdict))
    elif not verdict.faults:
        output.say(f"{corpus} is whole and consistent: {output.count(verdict.clips, 'clip')}.")
    if verdict.faults:
        output.note(f"Error: {corpus} has faults in {len(verdict.faults):,} of {verdict.files:,} files.")
        for fault in verdict.faults:
            output.note(f"  {fault.file}: {fault.detail}")
        output.note(
            verdict.advice if Path(corpus).expanduser().is_dir() else "Push a whole folder as a new version."
        )
        raise typer.Exit(1)


def _print_push(summary: "PushSummary") -> None:
    name = f"{summary.repo}@{summary.version}"
    if summary.unchanged:
        output.say(f"{name} already holds this corpus. Nothing to do.")
        return
    sent = f"{output.count(len(summary.uploaded), 'file')} ({summary.bytes / 1e6:,.1f} MB)"
    removed = output.count(len(summary.removed), "stale file")
    kind = f"{'new, ' if summary.created else ''}{'private' if summary.private else 'public'}"
    if summary.dry_run:
        output.say(f"Would publish {name} ({kind}): upload {sent}, remove {removed}.")
        rows = [("upload", path) for path in summary.uploaded] + [
            ("remove", path) for path in summary.removed
        ]
        output.say_table(rows, indent="  ")
        output.say("Nothing was sent.")
        return
    output.say(f"Published {name} ({kind}): uploaded {sent}, removed {removed}.")
    rows = [
        ("page", summary.url),
        ("commit", str(summary.commit)),
        ("load it", f"datasets.load_dataset({summary.repo!r}, revision={summary.version!r})"),
    ]
    output.say_table(rows, indent="  ")


def _print_difference(found: "Difference") -> None:
    aspects = Counter(aspect for changes in found.changed.values() for aspect in changes)
    rows = [
        ("added", _some(found.added)),
        ("removed", _some(found.removed)),
        ("changed", _some([f"{clip} ({', '.join(changes)})" for clip, changes in found.changed.items()])),
        ("by kind", ", ".join(f"{aspect} {count:,}" for aspect, count in aspects.most_common())),
        ("new symbols", _some(list(map(repr, found.new_symbols)))),
        ("new speakers", _some(found.new_speakers)),
        *(("renumbered", phrase) for phrase in found.renumbered),
        *(("also", phrase) for phrase in found.other),
    ]
    rows = [row for row in rows if row[1]]
    (before, after), (was, now) = found.clips, found.hours
    if not rows:
        output.say(f"No differences: {output.count(after, 'clip')}, {now:,.2f} hours.")
        return
    totals = [
        ("clips", f"{before:,} to {after:,} ({after - before:+,})"),
        ("hours", f"{was:,.3f} to {now:,.3f} ({now - was:+,.3f})"),
    ]
    output.say_table(totals + rows)


def _some(names: Sequence[str]) -> str:
    rest = " (--json lists all)" if len(names) > _SHOWN else ""
    return f"{len(names):,}: {listed(names, _SHOWN)}{rest}" if names else ""
