"""SwiftF0's model, run by our own kernels with the weights that its package installs."""

import io
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from tts_corpus.audio import filters
from tts_corpus.audio.kernels import convolutions, mel
from tts_corpus.audio.kernels.convolutions import BINS, Layer

Array = NDArray[np.float32]

SAMPLE_RATE, HOP = 16000, 256

# The names and the wiring below are those of this one model file, from swift-f0 0.3.0.
_MODEL_DIGEST = "48703445a4f97a781b6c1600e968617b"
# For each spectrogram: the size of its FFT, and the places and values of its filters' weights.
_SPECTRA = ((1024, "v123", "v124"), (2048, "v241", "v242"), (512, "v342", "v343"))
_PITCH_STEPS = 95
_SILENT_PEAK = 1e-3
# A long clip is taken in windows. The margin is more than a frame can see to either side.
_WINDOW_FRAMES, _MARGIN_FRAMES = 2048, 12


class Swift:
    def __init__(self, tensors: dict[str, Any]) -> None:
        self._tensors = tensors
        self._plans = [_plan(size, tensors[places], tensors[values]) for size, places, values in _SPECTRA]
        self._network = convolutions.make_network(_layers(tensors))

    def track(self, samples: Array, gain: np.float32) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Hz and voicing of each frame, from samples at ``SAMPLE_RATE``. Frame i is centred on i hops."""
        parts = []
        for start in range(0, max(1, len(samples) // HOP), _WINDOW_FRAMES):
            before = min(start, _MARGIN_FRAMES)
            window = samples[(start - before) * HOP : (start + _WINDOW_FRAMES + _MARGIN_FRAMES) * HOP] * gain
            parts.append([values[before : before + _WINDOW_FRAMES] for values in self._track_window(window)])
        hertz, voiced = map(np.concatenate, zip(*parts, strict=True))
        return hertz, voiced

    def _track_window(self, samples: Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        frames = max(1, len(samples) // HOP)
        spectra = np.empty((frames, len(self._plans), BINS), np.float32)
        for channel, plan in enumerate(self._plans):
            pieces = [np.zeros(plan.n_fft // 2, np.float32), samples]
            spectra[:, channel] = mel.run(plan, pieces, frames, filtered=True)[0]
        spectra += np.float32(1e-8)
        np.log(spectra, out=spectra)
        found = convolutions.run(self._network, spectra)[:, :, :_PITCH_STEPS]
        audible = np.abs(samples[: frames * HOP]).reshape(frames, -1).max(axis=1) >= _SILENT_PEAK
        evidence = np.column_stack([found[:, :-1].max(axis=2), spectra.mean(axis=(1, 2))])
        return self._hertz(found[:, -1]), audible & self._is_voiced(evidence)

    def _hertz(self, scores: Array) -> NDArray[np.float64]:
        """The best step and its two neighbours, weighted by the softmax of their scores."""
        wanted = scores.argmax(axis=1)[:, None] + [-1, 0, 1]
        steps = wanted.clip(0, _PITCH_STEPS - 1)
        near = np.take_along_axis(scores, steps, axis=1).astype(np.float64)
        shares = np.exp(near - near[:, 1:2]) * (steps == wanted)
        return np.asarray(np.exp((shares * self._tensors["v455"][steps]).sum(axis=1) / shares.sum(axis=1)))

    def _is_voiced(self, evidence: Array) -> NDArray[np.bool_]:
        """Whether the confidence, which is the sigmoid of this score, reaches the calibrated 0.5."""
        tensors, padded = self._tensors, np.pad(evidence, [(1, 1), (0, 0)])
        hidden = sum(padded[tap : tap + len(evidence)] @ tensors["v430"][:, :, tap].T for tap in range(3))
        score = np.maximum(hidden + tensors["v431"], 0) @ tensors["v434"].ravel() + tensors["v435"]
        return np.asarray(score >= 0)


@cache
def installed_model() -> Swift | None:
    """None unless swift-f0 is installed with the model that this module knows."""
    spec = find_spec("swift_f0")  # Importing it would load ONNX Runtime.
    path = Path(spec.origin).with_name("model.onnx") if spec and spec.origin else None
    data = path.read_bytes() if path and path.is_file() else b""
    return Swift(_tensors(data)) if xxhash.xxh3_128_hexdigest(data) == _MODEL_DIGEST else None


def _tensors(model: bytes) -> dict[str, Any]:
    """The weights in an ONNX file, by name. The numbers are those of the fields in onnx.proto."""
    (graph,), tensors = _fields(model, 7), {}
    for tensor in _fields(graph, 5):
        (kind,), (name,), (data,) = (_fields(tensor, number) for number in (2, 8, 9))
        dtype = {1: "<f4", 6: "<i4", 7: "<i8", 11: "<f8"}[kind]
        tensors[name.decode()] = np.frombuffer(data, dtype).reshape(_fields(tensor, 1))
    return tensors


def _fields(message: bytes, number: int) -> list[Any]:
    """The values of a field in a protobuf message that holds only varints and bytes."""
    file, found = io.BytesIO(message), []
    while file.tell() < len(message):
        field, kind = divmod(_varint(file), 8)
        value = _varint(file) if kind == 0 else file.read(_varint(file))
        found += [value] * (field == number)
    return found


def _varint(file: io.BytesIO) -> int:
    (byte,) = file.read(1)
    return byte if byte < 128 else byte - 128 + (_varint(file) << 7)


def _plan(size: int, places: NDArray[np.int32], values: Array) -> mel.Plan:
    bank = np.zeros((size // 2 + 1, BINS), np.float32)
    bank.flat[places] = values
    window = filters.window("hann", size)
    return mel.make_plan(window, bank.T, hop=HOP, kaldi_length=0, emphasis=0.0, eps=0.0, magnitude=True)


def _layers(tensors: dict[str, Any]) -> list[Layer]:
    """A buffer is used again only where no layer still needs its earlier frames."""

    def pair(number: int) -> tuple[Array, Array]:
        return tensors[f"v{number}"], tensors[f"v{number + 1}"]

    layers = [Layer(*pair(353), 1, 0, 1), Layer(*pair(357), 1, 1, 2), Layer(*pair(361), 1, 2, 1, residual=1)]
    for number, dilation in (366, 17), (375, 27), (384, 40), (393, 48):
        layers += [Layer(*pair(number), dilation, 1, 3), Layer(*pair(number + 4), dilation, 3, 1, residual=1)]
    # One last layer does the work of two: four channels for the voicing, then one that scores each step.
    (voicing, voicing_bias), (scoring, scoring_bias) = pair(417), pair(425)
    weights = np.concatenate([voicing, np.pad(scoring, [(0, 0), (0, 0), (2, 2), (0, 0)])])
    return [
        *layers,
        Layer(*pair(402), 2, 1, 4, bins=102),  # The head reads only 96 bins, which depend on 6 more.
        Layer(*pair(406), 2, 4, 5, residual=1, bins=96),
        Layer(*pair(413), 1, 5, 3, bins=_PITCH_STEPS),
        Layer(weights, np.append(voicing_bias, scoring_bias), 1, 3, 6, bins=_PITCH_STEPS, rectify=False),
    ]
