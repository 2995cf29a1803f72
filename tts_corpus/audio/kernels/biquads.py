"""Two second-order filters in a row, and the energy of what passes them, in one compiled pass."""

from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from tts_corpus.audio.kernels.caching import compile_cached

Doubles = NDArray[np.float64]


def filtered_energies(samples: NDArray[np.float32], sections: Doubles, edges: NDArray[np.intp]) -> Doubles:
    """The sum of squares from each edge to the next. ``sections`` is [2, 6], as scipy's ``sosfilt`` takes it.

    The sound is taken to have stood at its first sample until then, so that an offset does not ring.
    """
    sums = np.empty(len(edges) - 1)
    _compiled()(np.ascontiguousarray(samples, np.float32), sections, edges, sums)
    return sums


def _energies(
    samples: NDArray[np.float32], sections: Doubles, edges: NDArray[np.intp], sums: Doubles
) -> None:
    b0, b1, b2, _, a1, a2 = sections[0]
    d0, d1, d2, _, c1, c2 = sections[1]
    x1 = x2 = y1 = y2 = z1 = z2 = 0.0
    dither = 1e-20  # In digital silence, the filters would decay into slow denormal numbers.
    for frame in range(len(sums)):
        total = 0.0
        for sample in samples[edges[frame] : edges[frame + 1]]:
            x, dither = np.float64(sample) - samples[0] + dither, -dither
            y = b0 * x + b1 * x1 + b2 * x2 - a2 * y2 - a1 * y1
            z = d0 * y + d1 * y1 + d2 * y2 - c2 * z2 - c1 * z1
            x1, x2, y1, y2, z1, z2 = x, x1, y, y1, z, z1
            total += z * z
        sums[frame] = total


@cache
def _compiled() -> Any:
    samples = numba.types.Array(numba.float32, 1, "C", readonly=True)
    signature = samples, numba.float64[:, ::1], numba.intp[::1], numba.float64[::1]
    return compile_cached(_energies, signature, fastmath={"contract"}, nogil=True, no_cfunc_wrapper=True)
