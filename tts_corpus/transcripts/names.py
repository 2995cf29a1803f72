"""Audio file names and paths, as any system writes them."""

import re
import unicodedata

# Formats that we cannot decode are here too: such a clip should be refused as what it is, not as missing.
AUDIO_EXTENSIONS = frozenset(
    {"wav", "wave", "flac", "mp3", "ogg", "oga", "opus", "aif", "aiff", "aifc", "au", "caf", "w64", "sph"}
    | {"m4a", "aac", "wma", "webm", "mp4"}
)
_ID_SIGN = re.compile(r"[\d_/\\]")


def is_audio(name: str) -> bool:
    stem, _, extension = name.rpartition(".")
    return bool(stem) and extension.lower() in AUDIO_EXTENSIONS


def is_path(value: str) -> bool:
    return "/" in value or "\\" in value or ("." in value and is_audio(value))


def is_command(audio: str) -> bool:
    """Kaldi marks a shell command, in place of a path, with a final pipe."""
    return audio.endswith("|")


def looks_like_id(value: str) -> bool:
    """Whether a value could hardly be a word or a phrase."""
    return is_audio(value) or (len(value.split()) == 1 and bool(_ID_SIGN.search(value)))


def split_path(path: str) -> tuple[str, str]:
    """Return the folder, with forward slashes and a final one, and the file name."""
    folder, slash, name = path.replace("\\", "/").rpartition("/")
    return folder + slash, name


def stem_of(path: str) -> str:
    """The file name less its audio extension. Other dots are part of the name."""
    name = split_path(path)[1]
    return name.rpartition(".")[0] if is_audio(name) else name


def folded(name: str) -> str:
    """One spelling for names that Windows or macOS would take for the same."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).lower()


def publishable(value: str) -> str:
    """A short form of a field for a rejection, without any folders that it may name."""
    return split_path(value)[1][:80].encode(errors="replace").decode()
