"""Runs another aligner on FOLDER/clips.json, in a process of its own so that it can be timed.

It writes FOLDER/PEER.json, which maps the id of each clip that was aligned to ``[phone, start, end]``.
"""

import json
import sys
from pathlib import Path


def with_pocketsphinx(clips: list[dict], folder: Path) -> dict[str, list]:
    """Its own English model, with each group of phones added as a word."""
    import soundfile
    import soxr
    from pocketsphinx import Decoder

    decoder = Decoder(samprate=16000, bestpath=False, lm=None, loglevel="FATAL")
    renamed = {"AX": "AH", "SPN": "+SPN+"}
    times = {}
    for clip in clips:
        names = []
        for word in clip["words"]:
            phones = [phone.upper().rstrip("012") for phone in word]
            names.append("w_" + "_".join(phones))
            if decoder.lookup_word(names[-1]) is None:
                decoder.add_word(names[-1], " ".join(renamed.get(phone, phone) for phone in phones), False)
        samples, rate = soundfile.read(clip["path"], dtype="int16")
        audio = soxr.resample(samples, rate, 16000).tobytes()
        try:
            decoder.set_align_text(" ".join(names))
            _decode(decoder, audio)
            decoder.set_alignment()
            _decode(decoder, audio)
        except RuntimeError:
            continue
        times[clip["id"]] = [
            (phone.name, phone.start / 100, (phone.start + phone.duration) / 100)
            for word in decoder.get_alignment()
            if word.name.startswith("w_")
            for phone in word
        ]
    return times


def _decode(decoder, audio: bytes) -> None:
    decoder.start_utt()
    decoder.process_raw(audio, full_utt=True)
    decoder.end_utt()


def with_viter(clips: list[dict], folder: Path) -> dict[str, list]:
    """Its default recipe, trained on the corpus, with a folder for each speaker."""
    import viter

    names: dict[str, str] = {}
    items = []
    for clip in clips:
        text = " ".join(names.setdefault(" ".join(word), f"w{len(names)}") for word in clip["words"])
        link = folder / "viter" / clip["speaker"] / f"{clip['id']}.wav"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(clip["path"])
        link.with_suffix(".txt").write_text(text)
        items.append((clip["path"], text))
    lexicon = folder / "viter.dict"
    lexicon.write_text("".join(f"{name}\t{phones}\n" for phones, name in names.items()), "utf-8")
    model = viter.train(folder / "viter", dict=lexicon, cpu=True, seed=0, quiet=True)
    results = model.align_many(items, speakers=[clip["speaker"] for clip in clips])
    return {
        clip["id"]: [(p.label, p.start, p.end) for p in found.phones if p.label not in ("", "sil", "sp")]
        for clip, found in zip(clips, results, strict=True)
        if found
    }


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    aligner = {"pocketsphinx": with_pocketsphinx, "viter": with_viter}[peer]
    clips = json.loads((folder / "clips.json").read_text())
    times = aligner(clips, folder)
    counts = {clip["id"]: sum(map(len, clip["words"])) for clip in clips}
    whole = {clip: spans for clip, spans in times.items() if len(spans) == counts[clip]}
    (folder / f"{peer}.json").write_text(json.dumps(whole))
