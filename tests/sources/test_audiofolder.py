import json

import pytest

from tests.sources.made import assert_holds, built, column, said, write_files, write_table

SPLITS = {"train": [0, 1], "dev": [2], "test": [3]}
EXPECTED = {"c0": "train", "c1": "train", "c2": "validation", "c3": "test"}


@pytest.mark.slow
@pytest.mark.parametrize("parent", ["", "data"])
@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_each_split_has_its_folder(tmp_path, form, parent):
    for split, numbers in SPLITS.items():
        folder = write_files(
            tmp_path / "in" / parent / split, numbers, "metadata.csv" if form == "csv" else None
        )
        lines = [{"file_name": f"c{n}.wav", "transcription": said(n)} for n in numbers]
        if form == "jsonl":
            (folder / "metadata.jsonl").write_text("\n".join(map(json.dumps, lines)))
        elif form == "parquet":
            write_table(folder / "metadata.parquet", lines)
    out = built(tmp_path / "in", tmp_path / "out")
    assert_holds(out, range(4))
    assert column(out, "split") == EXPECTED


def test_one_metadata_file_may_list_the_folders_of_all_splits(tmp_path):
    lines = ["file_name,text"]
    for split, numbers in SPLITS.items():
        write_files(tmp_path / "in/data" / split, numbers, None)
        lines += [f"data/{split}/c{n}.wav,{said(n)}" for n in numbers]
    (tmp_path / "in/metadata.csv").write_text("\n".join(lines))
    assert column(built(tmp_path / "in", tmp_path / "out"), "split") == EXPECTED


def test_a_book_is_not_taken_for_a_split(tmp_path):
    write_files(tmp_path / "in/val_de_loire", [0])
    write_files(tmp_path / "in/germinal", [1])
    assert set(column(built(tmp_path / "in", tmp_path / "out"), "split").values()) == {"train"}


def test_no_folder_is_dropped_silently(tmp_path, caplog):
    write_files(tmp_path / "in/train", [0])
    write_files(tmp_path / "in/extra", [1])
    write_files(tmp_path / "in/validation", [2])
    write_files(tmp_path / "in/test", [3], None)
    assert column(built(tmp_path / "in", tmp_path / "out"), "split") == EXPECTED
    assert "extra. Their clips go to train" in caplog.text
