"""The peers of the build benchmark: ``python -m benchmarks.build_peers PEER SOURCE OUTPUT``.

Each has two workers. ``datasets`` and ``lhotse`` store HiFi-GAN-sized mels and leave the audio where it is.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import xxhash

RATE = 22050


def with_datasets(paths: list[str], output: Path) -> None:
    import datasets
    import librosa
    import numpy as np
    import soundfile

    bank = librosa.filters.mel(sr=RATE, n_fft=1024, n_mels=80, fmax=8000)

    def mel(row: dict) -> dict:
        samples, rate = soundfile.read(row["path"], dtype="float32")
        samples = np.pad(librosa.resample(samples, orig_sr=rate, target_sr=RATE), 384, "reflect")
        magnitudes = np.abs(librosa.stft(samples, n_fft=1024, hop_length=256, center=False))
        return {"mel": np.log(np.maximum(bank @ magnitudes, 1e-5)).T}

    features = datasets.Features(path=datasets.Value("string"), mel=datasets.Array2D((None, 80), "float32"))
    rows = datasets.Dataset.from_dict({"path": paths})
    rows.map(mel, num_proc=2, features=features, cache_file_name=str(output / "mels.arrow"))


def with_lhotse(paths: list[str], output: Path) -> None:
    import lhotse
    import torch

    torch.set_num_threads(1)
    recordings = lhotse.RecordingSet.from_recordings(map(lhotse.Recording.from_file, paths))
    cuts = lhotse.CutSet.from_manifests(recordings)
    if recordings[0].sampling_rate != RATE:
        cuts = cuts.resample(RATE)
    config = lhotse.FbankConfig(
        sampling_rate=RATE, frame_length=1024 / RATE, frame_shift=256 / RATE, num_filters=80, high_freq=8000
    )
    # Uncompressed arrays are Lhotse's fastest storage.
    cuts.compute_and_store_features(
        lhotse.Fbank(config), output / "mels", num_jobs=2, storage_type=lhotse.NumpyFilesWriter
    ).to_file(output / "cuts.jsonl")


def _copy(paths: list[str], target: Path, extra_bytes: int) -> None:
    hasher, filler = xxhash.xxh3_128(), bytes(extra_bytes // len(paths))
    with target.open("wb") as file:
        for path in paths:
            for data in (Path(path).read_bytes(), filler):
                hasher.update(data)
                file.write(data)


def bytes_only(paths: list[str], output: Path, extra_bytes: str) -> None:
    """Read the audio, then hash and write as many bytes as a build does: the floor under any build."""
    with ProcessPoolExecutor(2) as pool:
        list(
            pool.map(
                _copy, [paths[::2], paths[1::2]], [output / "a", output / "b"], [int(extra_bytes) // 2] * 2
            )
        )


if __name__ == "__main__":
    peer, source, folder, *more = sys.argv[1:]
    Path(folder).mkdir(parents=True)
    audio = sorted(map(str, Path(source, "wavs").iterdir()))
    {"datasets": with_datasets, "lhotse": with_lhotse, "bytes": bytes_only}[peer](audio, Path(folder), *more)
