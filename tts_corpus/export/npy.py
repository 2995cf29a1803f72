"""A corpus as Ophelia's feature folders and its six-column transcript."""

import shutil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tts_corpus.alignment.matrices import attention_guide
from tts_corpus.alignment.timing import durations
from tts_corpus.errors import CorpusError
from tts_corpus.export.names import pipe_line
from tts_corpus.export.task import ExportTask, Row
from tts_corpus.format.columns import GUIDE


def write(task: ExportTask) -> None:
    for split in task.splits:
        with (task.folder / f"{split}.csv").open("wb") as transcript:
            for row in task.rows(split, list(task.features), audio=True):
                arrays = _arrays(task, row)
                for name, array in arrays.items():
                    (task.folder / name).mkdir(exist_ok=True)
                    with (task.folder / name / f"{task.stem(row)}.npy").open("xb") as file:
                        np.save(file, array)
                transcript.write(_line(task, row, len(arrays["full_mels"])).encode())
    with (task.folder / "transcript.csv").open("wb") as whole:
        for split in task.splits:
            with (task.folder / f"{split}.csv").open("rb") as part:
                shutil.copyfileobj(part, whole)


def _arrays(task: ExportTask, row: Row) -> dict[str, NDArray[Any]]:
    """A clip's arrays, by folder."""
    reduction = task.options.reduction

    def padded(frames: NDArray[Any], value: float = 0) -> NDArray[np.float32]:
        rows = (0, -len(frames) % reduction)
        return np.pad(frames.astype(np.float32), (rows, (0, 0)), constant_values=value)

    mel = padded(row["mel"], task.recipe.pad_value)
    arrays: dict[str, NDArray[Any]] = {"full_mels": mel, "mels": mel[::reduction]}
    arrays["mags"] = padded(task.linear(row, task.waveform(row)), task.recipe._linear_pad_value)
    if row.get("num_tokens"):
        shape = (row["num_tokens"], len(arrays["mels"]))
        if tuple(row.get(f"{GUIDE}_shape", ())) == shape:
            arrays["attention_guides"] = row[GUIDE].reshape(shape)
        else:
            guide = attention_guide(*shape, task.options.guide_width)
            arrays["attention_guides"] = (255 * guide).astype(np.uint8)
    for name, feature in task.features.items():
        if feature["_type"] == "Array2D" and name != "mel":
            arrays[name] = padded(row[name]) if name.startswith("frame_") else row[name]
    return arrays


def _line(task: ExportTask, row: Row, num_frames: int) -> str:
    if not row.get("num_tokens"):
        return pipe_line(task.stem(row))
    phones, frames = [], ""
    if task.tokens == "phones":
        vocab = task.corpus.vocab
        suffix = f"_{row['speaker']}" if vocab.speaker_phones else ""  # Ophelia adds it as it loads.
        phones = [symbol.removesuffix(suffix) for symbol in vocab.decode(row["token_ids"])]
    if odd := [phone for phone in phones if "|" in phone or len(phone.split()) != 1]:
        raise CorpusError(
            f"{row['id']} has the phone {odd[0]!r}, and Ophelia's transcript cannot hold one with a | or a "
            "space. Rename that phone in the source and build again."
        )
    if "durations" in row:
        frames = " ".join(map(str, durations(np.cumsum(row["durations"], dtype=np.int64), num_frames)))
    return pipe_line(task.stem(row), row["raw_text"], row["text"], " ".join(phones), row["speaker"], frames)
