"""Rows whose every value is known, in the stored format."""

import io

import datasets
import numpy as np
import soundfile

from tests.support import tone

FEATURES = {
    "id": datasets.Value("string"),
    "speaker_id": datasets.Value("int32"),
    "token_ids": datasets.Sequence(datasets.Value("int32")),
    "num_tokens": datasets.Value("int32"),
    "mel": datasets.Array2D((None, 80), "float32"),
    "num_frames": datasets.Value("int32"),
    "durations": datasets.Sequence(datasets.Value("int32")),
    "pitch": datasets.Sequence(datasets.Value("float32")),
    "energy": datasets.Sequence(datasets.Value("float32")),
    "token_pitch": datasets.Sequence(datasets.Value("float32")),
    "token_labels": datasets.Array2D((None, 3), "float32"),
    "frame_places": datasets.Array2D((None, 2), "float32"),
}


def row(durations, number=0):
    """Band 0 of its mel counts the frames, and band 1 holds the clip's number."""
    rng = np.random.default_rng(number)
    tokens, frames = len(durations), sum(durations)
    mel = rng.normal(size=(frames, 80)).astype(np.float32)
    mel[:, 0], mel[:, 1] = np.arange(frames), number
    return {
        "id": f"clip{number}",
        "speaker_id": number % 3,
        "token_ids": rng.integers(1, 50, tokens).tolist(),
        "num_tokens": tokens,
        "mel": mel,
        "num_frames": frames,
        "durations": list(durations),
        "pitch": [0.0 if frame % 3 == 0 else 100.0 + frame for frame in range(frames)],
        "energy": [float(frame) for frame in range(frames)],
        "token_pitch": [150.0 * bool(count) for count in durations],
        "token_labels": rng.normal(size=(tokens, 3)).astype(np.float32),
        "frame_places": mel[:, :2] + 1000,
    }


def rows(count):
    rng = np.random.default_rng(count)
    return [row([1, *rng.integers(0, 6, rng.integers(1, 14)).tolist()], number) for number in range(count)]


def dataset(count, **features):
    return datasets.Dataset.from_list(rows(count), features=datasets.Features({**FEATURES, **features}))


def spoken(number, seconds, rate=22050):
    """A row with only an id and audio, and the samples that its file holds."""
    file = io.BytesIO()
    soundfile.write(file, tone(seconds, 150 + 37 * number, rate), rate, format="WAV", subtype="PCM_16")
    samples = soundfile.read(io.BytesIO(file.getvalue()), dtype="float32")[0]
    return {"id": f"clip{number}", "audio": {"bytes": file.getvalue(), "path": f"{number}.wav"}}, samples


def without(row, *columns):
    return {name: value for name, value in row.items() if name not in columns}


def as_numpy(batch):
    """A batch of either framework in the collator's own types."""
    arrays = {key: np.asarray(value) for key, value in batch.items()}
    return {key: array.astype(str) if key == "id" else array for key, array in arrays.items()}


def assert_same_batches(found, expected):
    found, expected = ([as_numpy(batch) for batch in batches] for batches in (found, expected))
    assert len(found) == len(expected) > 0
    for one, other in zip(found, expected, strict=True):
        assert one.keys() == other.keys()
        for key in one:
            np.testing.assert_array_equal(one[key], other[key], err_msg=key, strict=key != "id")


def ids(batches):
    return [as_numpy(batch)["id"].tolist() for batch in batches]
