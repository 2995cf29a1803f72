"""Language codes, as people and transcript layouts write them."""

# MeloTTS and Bert-VITS2 name these by their country or their English name.
_LAYOUT_CODES = {"jp": "ja", "kr": "ko", "sp": "es", "zh-mix-en": "zh"}


def language_tag(code: str) -> str:
    """A code in lower case with hyphens, so that ``pt_BR`` is ``pt-br`` and ``JP`` is ``ja``."""
    tag = code.strip().lower().replace("_", "-")
    return _LAYOUT_CODES.get(tag, tag)
