"""espeak's own phones, from a second copy of its library that none of our code touches."""

import ctypes
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

import espeakng_loader

_SYNCHRONOUS, _UTF8, _IPA = 2, 1, 2


class _VoiceWanted(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("languages", ctypes.c_char_p), ("rest", ctypes.c_char * 40))


@cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        library = ctypes.CDLL(str(shutil.copy(espeakng_loader.get_library_path(), Path(folder))))
    library.espeak_Initialize(_SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), 0)
    library.espeak_TextToPhonemes.restype = ctypes.c_char_p
    return library


def espeak_says(text, language):
    """The IPA of a text, without spaces, language flags and French's hyphens."""
    assert (
        _library().espeak_SetVoiceByProperties(ctypes.byref(_VoiceWanted(languages=language.encode()))) == 0
    )
    rest, said = ctypes.pointer(ctypes.c_char_p(text.encode())), ""
    while rest.contents.value is not None:
        said += _library().espeak_TextToPhonemes(rest, _UTF8, _IPA).decode()
    return re.sub(r"\([a-z-]+\)|[ _]" + "|-" * language.startswith("fr"), "", said)


def sounds(result):
    """The phones of one of our pronunciations as one string, without its marks."""
    assert not isinstance(result, Exception), result
    return "".join(phone for phone in result.phones if not phone.startswith("<"))
