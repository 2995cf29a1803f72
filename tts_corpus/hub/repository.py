"""A Hub dataset repository, as a push sees it. Every call raises CorpusError and is safe to repeat."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import xxhash
from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, constants
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.hf_api import RepoFile

from tts_corpus.corpus.hub_errors import explained, may_pass, response_of
from tts_corpus.corpus.remote import HubStore
from tts_corpus.errors import CorpusError, OptionError
from tts_corpus.format.manifest import StoredFile

Result = TypeVar("Result")

_WAITS = (1, 2, 4)
_LONGEST_WAIT = 300  # The Hub counts requests over five minutes.


@dataclass(frozen=True)
class Upload:
    """One file of a version: ``source`` is where it lies, or its content."""

    path: str
    source: Path | bytes
    size: int
    sha256: str

    @classmethod
    def of(cls, folder: Path, file: StoredFile) -> "Upload":
        """The Hub knows a file by its SHA-256, which is too slow for every build to compute."""
        sha256, xxh3 = hashlib.sha256(), xxhash.xxh3_128()
        with (folder / file.path).open("rb", buffering=0) as stream:
            while block := stream.read(1 << 18):
                sha256.update(block)
                xxh3.update(block)
        if xxh3.hexdigest() != file.xxh3:
            raise CorpusError(f"{file.path} changed after it was verified. Build again.")
        return cls(file.path, folder / file.path, file.bytes, sha256.hexdigest())

    def matches(self, remote: RepoFile | None) -> bool:
        if remote is None or remote.size != self.size:
            return False
        if remote.lfs:
            return remote.lfs.sha256 == self.sha256
        data = self.source if isinstance(self.source, bytes) else self.source.read_bytes()
        digest = hashlib.sha256 if len(remote.blob_id) == 64 else hashlib.sha1
        return remote.blob_id == digest(b"blob %d\0%b" % (len(data), data)).hexdigest()


@dataclass(frozen=True)
class RepositoryHead:
    commit: str | None
    private: bool


class Repository:
    def __init__(self, name: str, token: str | None = None) -> None:
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
            raise OptionError(f"{name!r} is not the name of a Hub repository. Write it as org/name.")
        self.name, self._token, self._api = name, token, HfApi(token=token)

    @property
    def url(self) -> str:
        return f"{self._api.endpoint}/datasets/{self.name}"

    def head(self) -> RepositoryHead | None:
        """None if there is no such repository, or none that this user may see."""

        def ask() -> RepositoryHead | None:
            try:
                info = self._api.dataset_info(self.name, expand=["sha", "private"])
            except RepositoryNotFoundError as error:
                if self._token and response_of(error).status_code == 401:
                    raise  # With a token that it accepts, the Hub answers 404.
                return None
            return RepositoryHead(info.sha, bool(info.private))

        return self._call(ask)

    def create(self, *, private: bool) -> RepositoryHead:
        self._call(
            lambda: self._api.create_repo(self.name, repo_type="dataset", private=private, exist_ok=True)
        )
        if (head := self.head()) is None:
            raise CorpusError(f"{self.name} was created, but the Hub does not show it yet.")
        return head

    def refs(self) -> tuple[list[str], list[str]]:
        """The names of the tags and of the branches."""
        refs = self._call(lambda: self._api.list_repo_refs(self.name, repo_type="dataset"))
        return [tag.name for tag in refs.tags], [branch.name for branch in refs.branches]

    def resolve(self, tag: str) -> str:
        return str(self._call(lambda: self._api.dataset_info(self.name, revision=tag, expand=["sha"])).sha)

    def files(self, commit: str | None) -> dict[str, RepoFile]:
        def ask() -> dict[str, RepoFile]:
            tree = self._api.list_repo_tree(self.name, recursive=True, revision=commit, repo_type="dataset")
            return {entry.path: entry for entry in tree if isinstance(entry, RepoFile)}

        return self._call(ask) if commit else {}

    def store(self, revision: str) -> HubStore:
        return HubStore(self.name, revision, token=self._token)

    def upload(self, files: Sequence[Upload]) -> list[CommitOperationAdd]:
        """Send what the Hub's storage lacks. Nothing shows until a commit names it. The client retries."""
        with explained(self.name):
            additions = [CommitOperationAdd(file.path, file.source) for file in files]
            # A .gitignore in the repository would otherwise drop files from the commit without a word.
            self._api.preupload_lfs_files(
                self.name, additions, repo_type="dataset", free_memory=False, gitignore_content="#\n"
            )
            for file, addition in zip(files, additions, strict=True):
                if addition.upload_info.sha256.hex() != file.sha256:
                    raise CorpusError(f"{file.path} changed after it was verified. Build again.")
        return additions

    def commit(
        self, additions: Sequence[CommitOperationAdd], stale: Sequence[str], parent: str | None, title: str
    ) -> str:
        operations: list[CommitOperation] = [
            *additions,
            *(CommitOperationDelete(path, is_folder=False) for path in stale),
        ]
        done = self._call(
            lambda: self._api.create_commit(
                self.name, operations, commit_message=title, repo_type="dataset", parent_commit=parent
            )
        )
        return done.oid

    def tag(self, tag: str, commit: str) -> None:
        """A tag that exists stays where it is."""
        self._call(
            lambda: self._api.create_tag(
                self.name, tag=tag, revision=commit, repo_type="dataset", exist_ok=True
            )
        )

    def _call(self, request: Callable[[], Result]) -> Result:
        waits: Iterator[int] = iter(_WAITS)
        with explained(self.name):
            while True:
                try:
                    return request()
                except Exception as error:
                    response = response_of(error)
                    asked = "" if response is None else response.headers.get("Retry-After", "")
                    wait = next(waits, None)
                    if wait is None or not may_pass(error) or constants.HF_HUB_OFFLINE:
                        raise
                    if (wait := max(wait, int(asked) if asked.isdecimal() else 0)) > _LONGEST_WAIT:
                        raise
                    logging.getLogger(__name__).warning(
                        "The Hub is busy or out of reach; trying again in %d s.", wait
                    )
                    time.sleep(wait)
