"""One clip's stored codes, turned back into sound by the model that made them."""

import io
from pathlib import Path

import numpy as np
import soundfile

from tts_corpus.building.memory import remembered_codecs
from tts_corpus.corpus.reader import Reader
from tts_corpus.errors import CorpusError
from tts_corpus.features.codec import CodecExtractor
from tts_corpus.files import write_whole
from tts_corpus.models import find_model
from tts_corpus.options.codecs import CodecSpec


def write_decoded(reader: Reader, clip_id: str, choice: str, path: Path) -> None:
    """``choice`` names one of the corpus's codecs, or is the folder of its model."""
    codecs, folder = reader.manifest.codecs, Path(choice).expanduser()
    given = find_model(folder).revision if choice not in codecs and folder.is_dir() else None
    name = reader.codec(next((own for own in codecs if codecs[own].revision == given), choice))
    codec = codecs[name]
    if given:
        model = str(folder)
    elif "/" in codec.model:
        model = f"{codec.model}@{codec.revision}"
    else:
        folders = [own.model for own in remembered_codecs(Path(reader.location)) if own.name == name]
        model = next((own for own in [*folders, str(folder)] if Path(own).is_dir()), "")
    extractor = CodecExtractor(CodecSpec(name, model, codec.codebooks)) if model else None
    if extractor is None or extractor.codec.revision != codec.revision:
        raise CorpusError(
            f"These codes were made by the model in a folder named {codec.model}, which is gone or has "
            "changed. Give --codec a folder with that model as it was."
        )
    columns = [column for column in ("codes", "code_scales") if column in reader.manifest.features[name]]
    samples, sound = extractor.sound(reader.row(clip_id, {name: columns})), io.BytesIO()
    soundfile.write(sound, samples / max(1, np.abs(samples).max()), codec.sample_rate, format="WAV")
    write_whole(path, sound.getvalue())
