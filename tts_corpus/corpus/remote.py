"""HubStore: the files of one commit of a Hub repository, downloaded when they are asked for."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

from tts_corpus.corpus.hub_errors import explained, may_pass, response_of
from tts_corpus.errors import CorpusError
from tts_corpus.format.manifest import MANIFEST

_DOWNLOADS = 8


class MissingFileError(CorpusError):
    """The commit exists, and lacks the file."""


class HubStore:
    """``revision`` is resolved once, so a push by someone else cannot mix two versions.

    With the Hub out of reach, a revision means the commit that it meant when it was last opened here.
    """

    def __init__(self, repo: str, revision: str | None = None, *, token: str | None = None) -> None:
        self.repo, self._token = repo, token
        self._name = f"{repo}@{revision}" if revision else repo
        with explained(self._name):
            # The cache keeps each file in a folder that is named after its commit.
            self.commit = self._manifest(revision or "main").parent.name

    def fetch(self, names: Sequence[str]) -> list[Path]:
        pool = ThreadPoolExecutor(_DOWNLOADS)
        try:
            with explained(self._name):
                return list(pool.map(lambda name: self._download(name, self.commit), names))
        finally:
            pool.shutdown(cancel_futures=True)

    def fetch_again(self, name: str) -> Path:
        """Replace the cache's copy, which may be the damaged one."""
        with explained(self._name):
            return self._download(name, self.commit, again=True)

    def url(self, name: str) -> str:
        return str(self._cached(name, self.commit) or f"hf://datasets/{self.repo}@{self.commit}/{name}")

    def _manifest(self, revision: str) -> Path:
        # Asked first, because a download falls back on the cache after any error, and says nothing of it.
        url = hf_hub_url(self.repo, MANIFEST, repo_type="dataset", revision=revision)
        try:
            get_hf_file_metadata(url, token=self._token)
        except Exception as error:
            if not may_pass(error) and not _is_missing(error):
                raise
            if may_pass(error) and (cached := self._cached(MANIFEST, revision)):
                if revision == "main":
                    logging.getLogger(__name__).warning(
                        "The Hub is out of reach, so this is %s as it was last downloaded.", self.repo
                    )
                return cached
        return self._download(MANIFEST, revision)

    def _cached(self, name: str, revision: str) -> Path | None:
        found = try_to_load_from_cache(self.repo, name, revision=revision, repo_type="dataset")
        return Path(found) if isinstance(found, str) else None

    def _download(self, name: str, revision: str, *, again: bool = False) -> Path:
        try:
            path = hf_hub_download(
                self.repo,
                name,
                repo_type="dataset",
                revision=revision,
                token=self._token,
                force_download=again,
            )
        except Exception as error:
            if not _is_missing(error):
                raise
            advice = "it is not a built corpus" if name == MANIFEST else "push the corpus as a new version"
            raise MissingFileError(f"{self._name} has no {name}: {advice}.") from error
        return Path(path)


def _is_missing(error: Exception) -> bool:
    response = response_of(error)
    return response is not None and response.headers.get("X-Error-Code") == "EntryNotFound"
