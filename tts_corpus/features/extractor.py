"""Extractor: the class from which users derive features of their own."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Extractor:
    """Features of your own, which ``build(extractors=[...])`` stores as a config and caches clip by clip.

    Clips are computed again when an attribute changes, or a file that one names, or the code of the class.
    docs/codecs.md has the details.

    Attributes:
        name: The name of the config, in lower case.
        sample_rate: The rate at which ``extract`` gets its samples.
        columns: The type of each column: "float32" for a number, "float32[192]" for a vector, and
            "float32[frames]" or "float32[frames, 80]" for a length that varies. Any NumPy type of real
            numbers will do, and "string" for one text.
        revision: Change it when the results change for a cause outside the class, such as a new library.
        model: Within ``extract``, what ``load`` returned.

    >>> class Peak(Extractor):
    ...     name, sample_rate, columns = "peak", 16000, {"peak": "float32"}
    ...
    ...     def extract(self, samples):
    ...         return {"peak": abs(samples).max()}
    >>> tc.build("sample", "peaks", extractors=[Peak()]).configs
    ['default', 'hifigan', 'peak']
    """

    name: str
    sample_rate: int
    columns: Mapping[str, str]
    revision: int | str = 1
    model: Any = None

    def load(self) -> Any:
        """Return the model, if you need one. A worker calls this once, before its first clip."""
        return self.model

    def extract(self, samples: "NDArray[np.float32]") -> Mapping[str, Any]:
        """Return a number, an array or a tensor for each column, from one clip's mono samples."""
        raise NotImplementedError(f"{type(self).__name__} needs a method extract(self, samples).")
