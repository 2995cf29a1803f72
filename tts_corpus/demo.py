"""``python -m tts_corpus.demo [DIR]`` builds the sample in DIR, loads it, and shows a row and a batch."""

import subprocess
import sys
from pathlib import Path

import tts_corpus as tc


def main(folder: Path) -> None:
    from datasets import load_dataset

    sample, out = str(folder / "sample"), str(folder / "out")
    for arguments in (["sample", sample], ["build", sample, "-o", out]):
        print("\n$ tts-corpus", *arguments, flush=True)
        subprocess.run([sys.executable, "-m", "tts_corpus", *arguments], check=True)

    print(f'\n>>> load_dataset({out!r})["train"][0]', flush=True)
    row = load_dataset(out)["train"][0]
    row["audio"] = f"{len(row['audio']['bytes']):,} bytes of {row['audio']['path']}"
    row["phones"] = " ".join(row["phones"])
    for name, cell in row.items():
        print(f"  {name:<16}{cell}")

    print('\n>>> a batch from tc.BucketSampler and tc.Collator("hifigan")', flush=True)
    train = tc.Corpus(out).load("train", recipe="hifigan")
    collator = tc.Collator("hifigan", fields=["token_ids", "mel", "durations", "duration_matrix"])
    indices = next(iter(tc.BucketSampler(list(train["num_frames"]), batch_size=4, seed=0)))
    for name, array in collator([train[index] for index in indices]).items():
        print(f"  {name:<16}{array.dtype} {list(array.shape)}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "demo"))
