"""Audio files as other programs really write them, and FFmpeg as a decoder that shares no code with ours."""

import io
import struct
import subprocess
from functools import cache

import numpy as np
import soundfile

from tests.support import ROOT

RATE = 24000


def run(command, data=b""):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


@cache
def speech(number=1):
    """16-bit samples that open loudly, so that the first MP3 frame is a large one."""
    samples = soundfile.read(ROOT / f"tts_corpus/sample/wavs/slt-{number:03d}.flac", dtype="int16")[0]
    return samples[np.argmax(np.abs(samples) > 4000) :]


def written(samples=None, rate=RATE, format="WAV", **options):
    file = io.BytesIO()
    soundfile.write(file, speech() if samples is None else samples, rate, format=format, **options)
    return file.getvalue()


@cache
def piped(options, number=1):
    return run(f"ffmpeg -v error -i - {options} -", written(speech(number)))


def saved(folder, options, number=1):
    """FFmpeg can go back to finish the header of a file, as it cannot in a pipe."""
    command = ["ffmpeg", "-v", "error", "-y", "-i", "-", *options.split(), folder / "saved"]
    subprocess.run(command, input=written(speech(number)), check=True)
    return (folder / "saved").read_bytes()


def ffmpeg_decode(folder, data, *options):
    """float32 [samples, channels], and their rate."""
    (folder / "given").write_bytes(data)
    command = ["ffmpeg", "-v", "quiet", "-y", *options, "-i", folder / "given", "-c:a", "pcm_f32le"]
    subprocess.run([*command, folder / "decoded.wav"], check=True)
    return soundfile.read(folder / "decoded.wav", dtype="float32", always_2d=True)


def with_size(wav, size):
    data = bytearray(wav)
    struct.pack_into("<I", data, 4, min(size + 36, 2**32 - 1))
    struct.pack_into("<I", data, data.index(b"data") + 4, size)
    return bytes(data)


def id3(size=30000):
    """A tag with a picture of noise, which holds much that looks like MP3 headers."""
    picture = np.random.default_rng(0).bytes(size)
    frame = b"APIC" + len(picture).to_bytes(4) + bytes(2) + picture
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 127 for shift in (21, 14, 7, 0)) + frame


ID3V1 = b"TAG" + b"A title".ljust(124, b"\0") + b"\xff"
_ITEM = struct.pack("<II", 300, 2) + b"Cover\0" + np.random.default_rng(1).bytes(300)
APE = _ITEM + b"APETAGEX" + struct.pack("<IIII8x", 2000, len(_ITEM) + 32, 1, 0)


def ogg_pages(data):
    return [b"OggS" + page for page in data.split(b"OggS")[1:]]


def ogg_page(page, flags=None, position=None):
    """The page with other flags or another position, and its checksum made bit by bit as RFC 3533 says."""
    page = bytearray(page)
    page[5] = page[5] if flags is None else flags
    page[6:14] = page[6:14] if position is None else struct.pack("<q", position)
    page[22:26], checksum = bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = struct.pack("<I", checksum)
    return bytes(page)


def without_end_flag(data):
    *pages, last = ogg_pages(data)
    return b"".join(pages) + ogg_page(last, flags=last[5] & ~4)


def with_slow_clock(data):
    pages = ogg_pages(data)
    moved = [ogg_page(page, position=int.from_bytes(page[6:14], "little") * 3 // 4) for page in pages[2:]]
    return b"".join(pages[:2] + moved)


def with_flac_length(data, num_samples):
    packed = int.from_bytes(data[18:26]) >> 36 << 36 | num_samples
    return data[:18] + packed.to_bytes(8) + data[26:]


VBR, OPUS, VORBIS = "-q:a 2 -f mp3", "-ar 48000 -c:a libopus -f ogg", "-c:a libvorbis -f ogg"
_RAW = f"-t raw -r {RATE} -e signed -b 16 -c 1 -"

# Each makes a whole file, given a folder to work in. None of them needs the media extra.
WHOLE = {
    "wav-ffmpeg-pipe": lambda _: piped("-f wav"),
    "wav-ffmpeg-pipe-24": lambda _: piped("-c:a pcm_s24le -ac 2 -f wav"),
    "wav-sox-pipe": lambda _: run(f"sox {_RAW} -t wav -", speech().tobytes()),
    "wav-sox-pipe-24": lambda _: run(f"sox {_RAW} -b 24 -t wav -", speech().tobytes()),
    "wav-size-0": lambda _: with_size(written(), 0),
    "wav-size-0-float": lambda _: with_size(written(speech() / 32768, subtype="FLOAT"), 0),
    "wav-size-2e9": lambda _: with_size(written(), 2_000_000_000),
    "wav-size-gstreamer": lambda _: with_size(written(), 0x7FFF0000),
    "wav-id3-before": lambda _: id3() + written(),
    "wav-id3-after": lambda _: written() + id3(),
    "wav-id3v1-after": lambda _: written() + ID3V1,
    "wav-ape-after": lambda _: written() + APE + ID3V1,
    "wav-list-after": lambda _: written() + b"LIST" + struct.pack("<I", 300) + b"INFO" + id3()[:296],
    "wav-padded": lambda _: written() + bytes(3000),
    "wav-junk-after": lambda _: written() + np.random.default_rng(2).bytes(3001),
    "wav-gsm": lambda _: written(rate=8000, subtype="GSM610"),
    "wav-adpcm-pipe": lambda _: piped("-c:a adpcm_ima_wav -f wav"),
    "wav-mulaw": lambda folder: saved(folder, "-c:a pcm_mulaw -f wav"),
    "wav-of-mp3": lambda folder: saved(folder, "-c:a libmp3lame -q:a 2 -f wav"),
    "rf64": lambda folder: saved(folder, "-rf64 always -f wav"),
    "au-pipe": lambda _: piped("-f au"),
    "flac-ffmpeg-pipe": lambda _: piped("-f flac"),
    "flac-ffmpeg-pipe-24": lambda _: piped("-sample_fmt s32 -ac 2 -f flac"),
    "flac-sox-pipe": lambda _: run(f"sox {_RAW} -t flac -", speech().tobytes()),
    "flac-pipe-to-pipe": lambda _: run("flac -s -c --ignore-chunk-sizes -", piped("-f wav")),
    "flac-length-low": lambda _: with_flac_length(written(format="FLAC"), 9000),
    "flac-length-high": lambda _: with_flac_length(written(format="FLAC"), 2**32 - 1),
    "flac-id3-before": lambda _: id3() + written(format="FLAC"),
    "flac-id3v1-after": lambda _: written(format="FLAC") + ID3V1,
    "flac-pipe-tagged": lambda _: id3() + piped("-f flac") + ID3V1,
    "flac-in-ogg": lambda _: piped("-c:a flac -f ogg"),
    "mp3-vbr": lambda folder: saved(folder, VBR),
    "mp3-vbr-pipe": lambda _: piped(VBR),
    "mp3-vbr-pipe-44k-stereo": lambda _: piped(f"-ar 44100 -ac 2 {VBR}"),
    "mp3-vbr-pipe-8k": lambda _: piped(f"-ar 8000 {VBR}"),
    "mp3-cbr-pipe": lambda _: piped("-ar 44100 -b:a 128k -f mp3"),
    "mp3-lame-pipe": lambda _: run("lame --quiet -V 2 - -", written()),
    "mp3-lame-pipe-crc": lambda _: run("lame --quiet -p -V 2 - -", written()),
    "mp3-tagged": lambda folder: id3() + saved(folder, VBR) + APE + ID3V1,
    "mp3-pipe-tagged": lambda _: id3() + piped(VBR) + APE + ID3V1,
    "mp3-junk-before": lambda _: bytes(700) + piped(f"-id3v2_version 0 {VBR}"),
    "mp3-cat": lambda folder: b"".join(saved(folder, f"-id3v2_version 0 {VBR}", n) for n in (1, 2)),
    "mp3-cat-pipes": lambda _: b"".join(piped(f"-id3v2_version 0 {VBR}", n) for n in (1, 2)),
    "mp2": lambda _: piped("-f mp2"),
    "opus": lambda _: piped(OPUS),
    "opus-no-end-flag": lambda _: without_end_flag(piped(OPUS)),
    "opus-slow-clock": lambda _: without_end_flag(with_slow_clock(piped(OPUS))),
    "opus-id3v1-after": lambda _: piped(OPUS) + ID3V1,
    "vorbis": lambda _: piped(VORBIS),
    "vorbis-no-end-flag": lambda _: without_end_flag(piped(VORBIS)),
    "vorbis-id3-before": lambda _: id3() + piped(VORBIS),
}

# Each makes a file of one recording, given a folder and the recording's number.
JOINABLE = {
    "wav": lambda _, number: written(speech(number)),
    "wav-24-tagged": lambda _, number: written(speech(number), subtype="PCM_24") + id3(),
    "flac": lambda _, number: written(speech(number), format="FLAC"),
    "flac-pipe": lambda _, number: piped("-f flac", number),
    "opus": lambda _, number: piped(OPUS, number),
    "vorbis": lambda _, number: piped(VORBIS, number),
    "mp3-pipe-tagged": lambda _, number: id3() + piped(VBR, number) + ID3V1,
    "webm": lambda _, number: piped("-ar 48000 -c:a libopus -f webm", number),
    "m4a": lambda folder, number: saved(folder, "-f ipod", number),
    "aac-tagged": lambda _, number: id3() + piped("-f adts", number),
}

_PICTURE = "-f lavfi -i color=s=16x16:d=1"

# The name that a rejection gives each, and how to make it.
MEDIA = {
    "m4a": ("M4A", lambda folder: saved(folder, "-f ipod")),
    "m4a-index-first": ("M4A", lambda folder: saved(folder, "-movflags faststart -ac 2 -f ipod")),
    "m4a-lossless": ("M4A", lambda folder: saved(folder, "-c:a alac -f ipod")),
    "mp4-safari": ("MP4", lambda _: piped("-movflags empty_moov -frag_duration 500000 -f mp4")),
    "mp4-video": ("MP4", lambda folder: saved(folder, f"{_PICTURE} -c:v mpeg4 -f mp4")),
    "aac": ("AAC", lambda _: piped("-f adts")),
    "webm": ("WebM", lambda folder: saved(folder, "-ar 48000 -c:a libopus -f webm")),
    "webm-browser": ("WebM", lambda _: piped("-ar 48000 -c:a libopus -live 1 -f webm")),
    "wma": ("WMA", lambda folder: saved(folder, "-f asf")),
    "mka-pcm": ("Matroska", lambda _: piped("-c:a pcm_s16le -f matroska")),
}
