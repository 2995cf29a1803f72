"""python -m piper.train, for Piper's wheel, which lacks the compiled part of its alignment search.

The search that comes with Coqui stands in for it. That takes tokens by frames, and Piper's the reverse.
"""

import runpy
import sys
from types import SimpleNamespace

import numpy as np
from monotonic_alignment_search import core


def maximum_path_c(paths, scores, num_frames, num_tokens):
    turned = np.ascontiguousarray(paths.transpose(0, 2, 1))
    core.maximum_path_c(turned, np.ascontiguousarray(scores.transpose(0, 2, 1)), num_tokens, num_frames)
    paths[:] = turned.transpose(0, 2, 1)


sys.modules["piper.train.vits.monotonic_align.monotonic_align.core"] = SimpleNamespace(
    maximum_path_c=maximum_path_c
)
runpy.run_module("piper.train", run_name="__main__")
