"""push: a built folder, or an export in the format hf, becomes a tagged version of a Hub repository."""

import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from huggingface_hub import get_token
from huggingface_hub.hf_api import RepoFile

from tts_corpus.corpus.card.merging import Card, merge
from tts_corpus.corpus.card.metadata import whole_card
from tts_corpus.corpus.card.render import render_card, with_repo
from tts_corpus.corpus.flat import FLAT_MANIFEST
from tts_corpus.corpus.folder import claim
from tts_corpus.corpus.manifest import CARD, MANIFEST, REJECTED, CardText, StoredFile, read_manifest
from tts_corpus.corpus.reader import Reader, open_store
from tts_corpus.corpus.remote import LOG_IN, MissingFileError
from tts_corpus.options.keywords import with_keywords
from tts_corpus.project.decisions import Excluded, excluded_from
from tts_corpus.publishing.card import NO_CARD, continued, read_card, replacing
from tts_corpus.publishing.commits import UNFINISHED, check_limits, left_by_a_push, plan_commits, send
from tts_corpus.publishing.destination import (
    Gate,
    PushRequest,
    check_audience,
    foreign_content,
    other_corpus,
    refusal_to_replace,
)
from tts_corpus.publishing.diff import moved, read_splits, renumbered
from tts_corpus.publishing.exports import checked_export, renumbered_speakers
from tts_corpus.publishing.publishable import check_publishable
from tts_corpus.publishing.repository import Dataset, Repository, RepositoryHead, Upload
from tts_corpus.publishing.verify import find_faults
from tts_corpus.publishing.versions import holding_excluded
from tts_corpus.runtime import progress
from tts_corpus.runtime.errors import CorpusError, OptionError

_HASHERS = 4  # Threads. One core hashes more slowly than a disk reads.
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class PushSummary:
    """``uploaded`` and ``removed`` name files, and ``bytes`` is the size of the first.

    ``created`` says that the repository is new, and ``unchanged`` that the version was there already.
    ``holding_excluded`` has the tags and the untagged commits that still hold excluded clips or speakers.
    After a dry run all of it is what would happen, and ``commit`` is None unless one holds the corpus now.
    """

    repo: str
    version: str
    url: str
    commit: str | None
    private: bool
    created: bool
    unchanged: bool
    dry_run: bool
    uploaded: list[str]
    removed: list[str]
    bytes: int
    holding_excluded: list[str]


@dataclass(frozen=True)
class _VerifiedCorpus:
    reader: Dataset
    card: Card
    others: list[Upload]
    project: Path | None  # The corpus's folder, which has its owner's decisions.

    @property
    def settings(self) -> CardText:
        reader = self.reader
        return whole_card(reader.manifest) if isinstance(reader, Reader) else reader.manifest.card

    @property
    def files(self) -> list[Upload]:
        return [Upload.holding(CARD, self.card.text.encode()), *self.others]

    def lacking(self, remote: Mapping[str, RepoFile]) -> list[Upload]:
        return [file for file in self.files if not file.matches(remote.get(file.path))]


@with_keywords()
def push(
    folder: str | os.PathLike[str],
    repo: str,
    *,
    version: str,
    public: bool = False,
    gate: Gate | None = None,
    force: bool = False,
    dry_run: bool = False,
) -> PushSummary:
    """Verify the built ``folder`` and publish it as the tag ``version`` of the dataset ``repo`` (org/name).

    ``folder`` may also be an export in the format hf, which needs a repository of its own.
    A new repository is private unless ``public``, and a push into a public one needs ``public`` too.
    ``gate`` ("manual" or "auto") turns on access requests, which a public repository needs if the card has
    terms. ``force`` allows other token ids, speaker ids or splits than those published, and a repository that
    holds another dataset; nothing moves a tag. ``dry_run`` makes every check and changes nothing.
    Keys that were added to the card's YAML on the Hub, such as a gate's terms, are kept.
    Raises CorpusError; readers then see the old version or the new one, and calling again finishes the job.

    >>> push("out", "org/name", version="v1.0.0").private
    True
    >>> tc.Corpus("org/name@v1.0.0").splits
    {'train': 20}
    """
    _check_version(version)
    if gate not in (None, *get_args(Gate)):
        raise OptionError(f"gate is {gate!r}. Choose from: {', '.join(get_args(Gate))}.")
    token = get_token()
    repository = Repository(repo, token)
    folder = Path(folder).expanduser().absolute()
    request = PushRequest(str(folder), repo, version, public, gate, force, dry_run)
    with _held(folder):
        if not token and not dry_run:
            raise CorpusError(f"Nobody is logged in to the Hub. {LOG_IN}, with a token that may write.")
        if not token:
            log.warning("Nobody is logged in, so a private %s would look as if it did not exist.", repo)
        head = repository.head()
        release = _verified_export(folder, repo) if _is_export(folder) else _verified(folder, repo)
        created = head is None
        if head is None:
            repository.validate(release.card.text)
            check_audience(request, None, release.card)
        if head is None and not dry_run:
            with _resumable(f"Nothing was published as {version}"):
                head = repository.create(private=not public)
        if head and public and head.private:
            log.warning("%s exists and stays private. Change that in its settings on the Hub.", repo)
        summary = PushSummary(
            repo=repo,
            version=version,
            url=repository.url,
            commit=None,
            private=head.private if head else not public,
            created=created,
            unchanged=False,
            dry_run=dry_run,
            uploaded=[file.path for file in release.files],
            removed=[],
            bytes=sum(file.size for file in release.files),
            holding_excluded=[],
        )
        excluded = excluded_from(release.project) if release.project else Excluded(frozenset(), frozenset())
        if head:
            summary = _publish(release, repository, head, request, summary)
    return summary if created else replace(summary, holding_excluded=holding_excluded(repository, excluded))


def _publish(
    release: _VerifiedCorpus,
    repository: Repository,
    head: RepositoryHead,
    request: PushRequest,
    summary: PushSummary,
) -> PushSummary:
    version, force = request.version, request.force
    tags, branches = repository.refs()
    if version in branches:
        raise OptionError(f"{version} is a branch of {repository.name}. Choose another version.")
    if version in tags:
        commit = _tagged(release, repository, version)
        if request.gate and not request.dry_run:
            repository.close_gate(request.gate)
        return replace(summary, commit=commit, unchanged=True, uploaded=[], bytes=0)

    remote, on_hub, published = repository.files(head.commit), NO_CARD, None
    left: set[str] = set()
    if head.commit:
        if MANIFEST in remote or FLAT_MANIFEST in remote:
            published = repository.dataset(head.commit, force=force)
        if UNFINISHED in remote:
            left = left_by_a_push(repository.read(head.commit, UNFINISHED)).intersection(remote)
        if CARD in remote:
            on_hub = read_card(repository, head.commit, force=force)
        other = other_corpus(release.reader, published) if published else foreign_content(remote, on_hub)
        if other and not force:
            raise refusal_to_replace(request, other, head, release.card, on_hub)
        if published and published.manifest != release.reader.manifest and not force:
            _check_continues(release.reader, published, repository, list(tags), request)
        if other:
            card = replacing(release.card, on_hub, other, repository, head.commit)
            release = replace(release, card=card)
        elif CARD in remote:
            settings, last = release.settings, _built_card(published) if published else NO_CARD
            card = continued(release.card, settings, on_hub, last, repository, head.commit, list(tags))
            release = replace(release, card=card)
    check_audience(request, head, release.card)
    if new := release.lacking(remote):
        repository.validate(release.card.text)
    # Only what a push wrote is ever removed.
    in_use = {file.path for file in published.manifest.files} if published else set()
    texts = {MANIFEST, REJECTED} if isinstance(published, Reader) else {FLAT_MANIFEST} if published else set()
    stale = (in_use | texts | left).intersection(remote).difference(file.path for file in release.files)
    commits = plan_commits(version, new, stale, present=remote, in_use=in_use, left=left, card=on_hub)
    summary = replace(
        summary,
        commit=None if commits else head.commit,
        uploaded=[file.path for file in new],
        removed=sorted(stale),
        bytes=sum(file.size for file in new),
    )
    if summary.dry_run:
        return summary
    if request.gate:
        repository.close_gate(request.gate)
    with _resumable(f"{version} is not tagged, and readers see a whole version"):
        commit = summary.commit or send(repository, commits, head.commit, remote)
    with _resumable(f"The corpus is on the main branch, but may not be tagged {version} yet"):
        repository.tag(version, commit)
        tagged = repository.resolve(version)
    return replace(summary, commit=commit if tagged == commit else _tagged(release, repository, version))


def _tagged(release: _VerifiedCorpus, repository: Repository, version: str) -> str:
    """The commit of an existing tag, which must hold this very corpus, with any keys kept from the Hub."""
    commit = repository.resolve(version)
    lacking = release.lacking(remote := repository.files(commit))
    if [file.path for file in lacking] == [CARD] and CARD in remote:
        tagged = read_card(repository, commit, force=True)
        card = merge(release.card, release.settings, tagged, release.card).card
        lacking = replace(release, card=card).lacking(remote)
    if lacking:
        raise CorpusError(
            f"{repository.name} already has a {version} with other content ({lacking[0].path} differs), "
            "and a published version never changes. Push under a new --version."
        )
    return commit


def _built_card(published: Dataset) -> Card:
    return Card.parse(
        render_card(published.manifest) if isinstance(published, Reader) else published.manifest.card_text
    )


def _check_continues(
    ours: Dataset, published: Dataset, repository: Repository, tags: Sequence[str], request: PushRequest
) -> None:
    breaks = moved(read_splits(ours), read_splits(published), _published_splits(repository, tags))
    if isinstance(ours, Reader) and isinstance(published, Reader):
        breaks = renumbered(published.manifest, ours.manifest) + breaks
        advice = (
            f"Build again with --base {repository.name} to continue its ids and splits, or push with --force."
        )
    else:
        breaks = renumbered_speakers(published, ours) + breaks
        advice = f"If you mean it, run:\n  {replace(request, force=True)}"
    if breaks:
        listed = "".join(f"\n  {phrase}" for phrase in breaks)
        raise CorpusError(
            f"This push would renumber ids or move clips that {repository.name} has published, "
            f"which breaks models and scores made with it:{listed}\nNothing was pushed. {advice}"
        )


def _published_splits(repository: Repository, revisions: Sequence[str]) -> Iterator[dict[str, str]]:
    for revision in revisions:
        with suppress(MissingFileError):  # Anyone may tag a commit that is not a corpus.
            if published := repository.dataset(revision, force=False):
                yield read_splits(published)


def _check_version(version: str) -> None:
    allowed = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}", version)
    if not allowed or re.search(r"\.\.|\.$|\.lock$|^(main|HEAD|[0-9a-f]{40})$", version):
        raise OptionError(f"{version!r} cannot be a version. Use letters, digits, . - and _, as in v1.0.0.")


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Keeps builds out: they delete the shards that they replace."""
    if not folder.is_dir():
        raise CorpusError(f"{folder} is not a folder. Give the output of tts-corpus build.")
    if _is_export(folder):
        yield
        return
    open_store(folder)
    read_manifest(folder / MANIFEST)
    with ExitStack() as stack:
        try:
            if os.access(folder, os.W_OK):
                stack.enter_context(claim(folder))
        except CorpusError as error:
            raise CorpusError(
                f"A build or another push is using {folder}. Push when it has ended."
            ) from error
        yield


def _is_export(folder: Path) -> bool:
    return (folder / FLAT_MANIFEST).is_file() and not (folder / MANIFEST).exists()


def _verified_export(folder: Path, repo: str) -> _VerifiedCorpus:
    dataset, card, corpus = checked_export(folder)
    check_limits(file.path for file in dataset.manifest.files)
    files = _uploads(folder, {FLAT_MANIFEST: dataset.manifest.to_json()}, dataset.manifest.files)
    return _VerifiedCorpus(dataset, Card.parse(with_repo(card, repo)), files, corpus)


def _verified(folder: Path, repo: str) -> _VerifiedCorpus:
    """Only what the manifest names is ever sent, so no other file of the folder can be."""

    def read_texts() -> dict[str, bytes]:
        paths = (folder / name for name in (MANIFEST, REJECTED, CARD))
        return {path.name: path.read_bytes() for path in paths if path.is_file()}

    texts, reader = read_texts(), Reader(folder)
    manifest = reader.manifest
    check_limits(file.path for file in manifest.files)
    verdict = find_faults(reader)
    if texts != read_texts():  # A folder that we cannot lock may be rebuilt by its owner.
        raise CorpusError(f"{folder} changed while it was verified. Push when its build has ended.")
    if verdict.faults:
        listed = "".join(f"\n  {fault.file}: {fault.detail}" for fault in verdict.faults[:10])
        raise CorpusError(f"{folder} is not whole, so nothing was pushed.{listed}\n{verdict.advice}")
    card = Card.parse(with_repo(texts.pop(CARD).decode(), repo))
    files = _uploads(folder, texts, manifest.files)
    check_publishable(folder, reader)
    return _VerifiedCorpus(reader, card, files, folder)


def _uploads(folder: Path, texts: Mapping[str, bytes], stored: Sequence[StoredFile]) -> list[Upload]:
    files = [Upload.holding(name, data) for name, data in texts.items()]
    with progress.task("Hashing for the Hub", len(stored)) as advance, ThreadPoolExecutor(_HASHERS) as pool:
        for upload in pool.map(partial(Upload.of, folder), stored):
            files.append(upload)
            advance(1)
    return files


@contextmanager
def _resumable(state: str) -> Iterator[None]:
    try:
        yield
    except CorpusError as error:
        raise CorpusError(f"{error}\n{state}. Run the same push again: it sends nothing twice.") from error
