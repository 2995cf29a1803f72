"""push: a built folder becomes one commit and one tag of a Hub repository."""

import hashlib
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import get_token
from huggingface_hub.hf_api import RepoFile

from tts_corpus import progress
from tts_corpus.corpus.hub_errors import LOG_IN
from tts_corpus.corpus.reader import Reader
from tts_corpus.corpus.remote import MissingFileError
from tts_corpus.corpus.store import open_store
from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.format.card.render import with_repo
from tts_corpus.format.folder import claim
from tts_corpus.format.manifest import CARD, MANIFEST, REJECTED, read_manifest
from tts_corpus.hub.continuity import moved, read_splits, renumbered
from tts_corpus.hub.repository import Repository, RepositoryHead, Upload
from tts_corpus.hub.verify import find_faults
from tts_corpus.workers import chunks

log = logging.getLogger(__name__)

_FOLDER_FILES, _REPOSITORY_FILES = 10_000, 100_000
# A batch costs two API calls, of the 1,000 that the Hub allows in five minutes.
_BATCH_FILES = 128


@dataclass(frozen=True, kw_only=True)
class PushSummary:
    """``uploaded`` and ``removed`` name files, and ``bytes`` is the size of the first.

    ``created`` says that the repository is new, and ``unchanged`` that the version was there already.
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


@dataclass(frozen=True)
class _VerifiedCorpus:
    reader: Reader
    files: list[Upload]

    def lacking(self, remote: Mapping[str, RepoFile]) -> list[Upload]:
        return [file for file in self.files if not file.matches(remote.get(file.path))]


def push(
    folder: str | os.PathLike[str],
    repo: str,
    *,
    version: str,
    public: bool = False,
    force: bool = False,
    dry_run: bool = False,
) -> PushSummary:
    """Verify the built ``folder`` and publish it as the tag ``version`` of the dataset ``repo`` (org/name).

    A new repository is private unless ``public``. ``force`` allows other token ids, speaker ids or splits
    than those published; nothing moves a tag. ``dry_run`` makes every check and changes nothing.
    Raises CorpusError; readers then see the old version or the new one, and calling again finishes the job.

    >>> push("out", "org/name", version="v1.0.0").private
    True
    >>> tc.Corpus("org/name@v1.0.0").splits
    {'train': 20}
    """
    _check_version(version)
    token = get_token()
    repository = Repository(repo, token)
    folder = Path(folder).expanduser().absolute()
    with _held(folder):
        if not token and not dry_run:
            raise CorpusError(f"Nobody is logged in to the Hub. {LOG_IN}, with a token that may write.")
        if not token:
            log.warning("Nobody is logged in, so a private %s would look as if it did not exist.", repo)
        head = repository.head()
        release = _verified(folder, repo)
        created = head is None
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
        )
        return _publish(release, repository, head, summary, force) if head else summary


def _publish(
    release: _VerifiedCorpus, repository: Repository, head: RepositoryHead, summary: PushSummary, force: bool
) -> PushSummary:
    version = summary.version
    tags, branches = repository.refs()
    if version in branches:
        raise OptionError(f"{version} is a branch of {repository.name}. Choose another version.")
    if version in tags:
        commit = _tagged(release, repository, version)
        return replace(summary, commit=commit, unchanged=True, uploaded=[], bytes=0)

    remote = repository.files(head.commit)
    new, stale = release.lacking(remote), []
    if head.commit and MANIFEST in remote:
        ours = _check_continues(release, repository, head.commit, tags, force) if new else set()
        stale = sorted(ours.intersection(remote).difference(file.path for file in release.files))
    elif CARD in remote:
        log.warning(
            "The %s of %s gives way to this corpus's card; its history keeps it.", CARD, repository.name
        )
    _check_limits({*remote, *(file.path for file in new)}.difference(stale))
    summary = replace(
        summary,
        commit=None if new else head.commit,
        uploaded=[file.path for file in new],
        removed=stale,
        bytes=sum(file.size for file in new),
    )
    if summary.dry_run:
        return summary
    with _resumable(f"{version} is not tagged, and readers see a whole version"):
        commit = summary.commit or _commit(release, repository, head, new, stale, version)
    with _resumable(f"The corpus is on the main branch, but may not be tagged {version} yet"):
        repository.tag(version, commit)
        tagged = repository.resolve(version)
    return replace(summary, commit=commit if tagged == commit else _tagged(release, repository, version))


def _commit(
    release: _VerifiedCorpus,
    repository: Repository,
    head: RepositoryHead,
    new: Sequence[Upload],
    stale: Sequence[str],
    version: str,
) -> str:
    additions = []
    with progress.task("Uploading", sum(file.size for file in new)) as advance:
        for batch in chunks(new, _BATCH_FILES):
            additions += repository.upload(batch)
            advance(sum(file.size for file in batch))
    try:
        commit = repository.commit(additions, stale, head.commit, f"Publish {version}")
    except CorpusError:
        # The Hub may have made the commit although its answer was lost, as happens with large ones.
        with suppress(CorpusError):
            now = repository.head()
            if now and now.commit and not release.lacking(repository.files(now.commit)):
                return now.commit
        raise
    # The client skips files that the branch has by now, and may then return someone else's commit.
    if lacking := release.lacking(repository.files(commit)):
        raise CorpusError(f"Someone else changed {lacking[0].path} of {repository.name} meanwhile.")
    return commit


def _tagged(release: _VerifiedCorpus, repository: Repository, version: str) -> str:
    """The commit of an existing tag, which must hold this very corpus."""
    commit = repository.resolve(version)
    if lacking := release.lacking(repository.files(commit)):
        raise CorpusError(
            f"{repository.name} already has a {version} with other content ({lacking[0].path} differs), "
            "and a published version never changes. Push under a new --version."
        )
    return commit


def _check_continues(
    release: _VerifiedCorpus, repository: Repository, commit: str, tags: Sequence[str], force: bool
) -> set[str]:
    """Returns the data files that the last push wrote: the only ones that this one may remove."""
    store = repository.store(commit)
    (path,) = store.fetch([MANIFEST])
    try:
        published = read_manifest(path)
    except CorpusError as error:
        if force:
            return set()
        found = str(error).replace(str(path), f"The {MANIFEST} of {repository.name}")
        raise CorpusError(f"{found} Nothing was pushed; --force replaces that file.") from error
    if not force:
        splits = read_splits(release.reader)
        latest = next(_published_splits(repository, [commit]), {})
        breaks = renumbered(published, release.reader.manifest) + moved(
            splits, latest, _published_splits(repository, tags)
        )
        if breaks:
            listed = "".join(f"\n  {phrase}" for phrase in breaks)
            raise CorpusError(
                f"This push would renumber ids or move clips that {repository.name} has published, "
                f"which breaks models and scores made with it:{listed}\nNothing was pushed. Build again with "
                f"--base {repository.name} to continue its ids and splits, or push with --force."
            )
    return {file.path for file in published.files}


def _published_splits(repository: Repository, revisions: Sequence[str]) -> Iterator[dict[str, str]]:
    for revision in revisions:
        with suppress(MissingFileError):  # Anyone may tag a commit that is not a corpus.
            yield read_splits(Reader(repository.name, store=repository.store(revision)))


def _check_version(version: str) -> None:
    allowed = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}", version)
    if not allowed or re.search(r"\.\.|\.$|\.lock$|^(main|HEAD|[0-9a-f]{40})$", version):
        raise OptionError(f"{version!r} cannot be a version. Use letters, digits, . - and _, as in v1.0.0.")


def _check_limits(paths: Iterable[str]) -> None:
    folders = Counter(path.rpartition("/")[0] for path in paths)
    ((fullest, count),) = folders.most_common(1)
    if count > _FOLDER_FILES or folders.total() > _REPOSITORY_FILES:
        raise CorpusError(
            f"The repository would hold {folders.total():,} files, {count:,} of them in {fullest}/. "
            f"The Hub takes {_FOLDER_FILES:,} a folder and {_REPOSITORY_FILES:,} in all. Build into a new "
            "folder with a larger --shard-mb, and --base to keep the ids and splits."
        )


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    """Keeps builds out: they delete the shards that they replace."""
    if not folder.is_dir():
        raise CorpusError(f"{folder} is not a folder. Give the output of tts-corpus build.")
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


def _verified(folder: Path, repo: str) -> _VerifiedCorpus:
    """Only what the manifest names is ever sent, so no other file of the folder can be."""

    def read_texts() -> dict[str, bytes]:
        paths = (folder / name for name in (MANIFEST, REJECTED, CARD))
        return {path.name: path.read_bytes() for path in paths if path.is_file()}

    texts, reader = read_texts(), Reader(folder)
    manifest = reader.manifest
    _check_limits(file.path for file in manifest.files)
    verdict = find_faults(reader)
    if texts != read_texts():  # A folder that we cannot lock may be rebuilt by its owner.
        raise CorpusError(f"{folder} changed while it was verified. Push when its build has ended.")
    if verdict.faults:
        listed = "".join(f"\n  {fault.file}: {fault.detail}" for fault in verdict.faults[:10])
        raise CorpusError(f"{folder} is not whole, so nothing was pushed.{listed}\n{verdict.advice}")
    texts[CARD] = with_repo(texts[CARD].decode(), repo).encode()
    files = [Upload(name, data, len(data), hashlib.sha256(data).hexdigest()) for name, data in texts.items()]
    with progress.task("Hashing for the Hub", len(manifest.files)) as advance:
        for file in manifest.files:
            files.append(Upload.of(folder, file))
            advance(1)
    return _VerifiedCorpus(reader, files)


@contextmanager
def _resumable(state: str) -> Iterator[None]:
    try:
        yield
    except CorpusError as error:
        raise CorpusError(f"{error}\n{state}. Run the same push again: it sends nothing twice.") from error
