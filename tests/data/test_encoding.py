"""New raw examples become the very `x` that training saw, from a description alone."""

import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fedsim.base.errors import InputError
from fedsim.data.config import CorpusConfig
from fedsim.data.encoding.description import describe
from fedsim.data.encoding.encoder import Encoder
from fedsim.data.loading import open_corpus


def people(seed, size, colours):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "site": "a",
            "colour": rng.choice(colours, size),
            "age": np.where(rng.random(size) < 0.2, np.nan, rng.normal(50, 9, size)),
            "allele": rng.choice(["AA", "Aa", "aa" if seed else "AA"], size),
            "time": rng.integers(100, size=size) + 1_700_000_000_000,
            "w": rng.random(size),
            "note": rng.choice(
                ["Fine, thanks", "not SO good", 'a "new" one' if seed else "ok"], size
            ),
            "y": rng.choice(["Ill", "Well"], size),
        }
    )


TRAIN = people(0, 80, ["Red", "blue", "?"])
TEST = people(1, 30, ["RED", " Blue", "", "Teal"])
COLUMNS = {"client_column": "site", "weight_column": "w"}


def encoder_of(corpus):
    return Encoder(json.loads(json.dumps(describe(corpus))))


@pytest.fixture
def check(examples):
    """Asserts that some raw data is encoded as the corpus's test split, and returns the notes."""

    def check(corpus, data):
        encoded = encoder_of(corpus).encode(data)
        x, _ = examples(corpus.test)
        x = x[corpus.origin.division.splits["test"].rows.argsort()]
        assert (encoded.x.dtype, encoded.x.shape) == (x.dtype, x.shape)
        assert encoded.x.tobytes() == x.tobytes()
        return " ".join(encoded.notes)

    return check


@pytest.fixture
def folder(write):
    return write({"train.csv": TRAIN.to_csv(index=False), "test.csv": TEST.to_csv(index=False)})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ignore_columns": ["time"], "scaling": "none"},
        {"ignore_columns": ["time"], "spellings": "keep", "missing_values": ["Teal"]},
        {"text_column": "note", "label_column": "y"},
    ],
)
def test_a_table_in_any_form_is_encoded_as_the_test_file_was(options, folder, table, load, check):
    corpus = load(folder, **COLUMNS, **options)
    bare = TEST.drop(columns=["site", "w", "y"]).iloc[:, ::-1]
    bare.to_parquet(folder.parent / "a.parquet")
    saved = table(
        "A title\n\n" + bare.rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    )
    lines = table("".join(json.dumps(row) + "\n" for row in bare.to_dict("records")), "a.jsonl")
    for data in (folder / "test.csv", saved, lines, folder.parent / "a.parquet", TEST, bare):
        check(corpus, data)
    for data in (bare.to_dict("list"), bare.to_dict("records"), (bare, TEST.y), TEST.to_numpy()):
        check(corpus, data)
    encode = encoder_of(corpus).encode
    for row in (TEST.iloc[0], TEST.iloc[0].to_dict()):
        np.testing.assert_array_equal(encode(row).x, encode(TEST).x[:1])


def test_unseen_categories_and_gaps_are_named_and_the_labels_described(folder, load, check):
    corpus = load(folder, **COLUMNS)
    notes = check(corpus, folder / "test.csv")
    assert 'In "colour", categories that training did not have' in notes
    assert 'zeros: "Teal".' in notes and 'zeros: "aa".' in notes
    assert f'{TEST.age.isna().sum()} in "age"' in notes
    assert encoder_of(corpus).task.classes == ("Ill", "Well")
    assert "teal" not in json.dumps(describe(corpus)).lower()
    old = dataclasses.replace(corpus.origin.stored, details={})
    check(open_corpus(old, CorpusConfig()), folder / "test.csv")


def test_a_table_without_a_header_goes_by_position(write, table, load, check):
    files = {
        f"{name}.csv": rows.to_csv(index=False, header=False)
        for name, rows in (("train", TRAIN), ("test", TEST))
    }
    folder = write(files)
    corpus = load(folder, client_column="1", weight_column="6")
    for dropped in ([], ["y"], ["site", "w", "y"]):
        path = table(TEST.drop(columns=dropped).to_csv(index=False, header=False))
        check(corpus, path)
        frame = pd.read_csv(path, header=None)
        check(corpus, frame)
        check(corpus, frame.to_dict("list"))
        encode = encoder_of(corpus).encode
        for row in (frame.iloc[0], frame.iloc[0].to_dict()):
            np.testing.assert_array_equal(encode(row).x, encode(frame).x[:1])
    with pytest.raises(InputError, match=r"must have the 8 columns.*It has 2"):
        encoder_of(corpus).encode(table("1,2\n3,4\n"))
    texts = load(folder, text_column="7", label_column="8")
    for data in (
        folder / "test.csv",
        list(TEST.note),
        TEST.note,
        table("\n".join(TEST.note), "a.txt"),
    ):
        check(texts, data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.rename(columns={"age": "ages"}), 'column "age".*Did you mean "ages"'),
        (lambda rows: rows.assign(age="old"), 'data row 1, "age": .old. is not a plain number'),
        (lambda rows: rows[:0], "no examples"),
    ],
)
def test_unusable_rows_get_one_message(change, message, folder, table, load):
    encoder = encoder_of(load(folder, **COLUMNS))
    rows = change(TEST)
    lines = table(rows.to_json(orient="records", lines=True), "a.jsonl")
    for data in (rows, table(rows.to_csv(index=False)), lines):
        with pytest.raises(InputError, match=message):
            encoder.encode(data)


def test_a_point_is_in_doubt_where_training_had_decimal_commas(table, load):
    encoder = encoder_of(load(table("a;b;y\n" + "1,5;1;0\n2,5;2;1\n" * 9), scaling="none"))
    path = table("a;b\n1.251;1\n", "new.csv")
    with pytest.raises(InputError, match="can be read two ways"):
        encoder.encode(path)
    assert encoder.encode(path, decimal_mark="comma").x.tolist() == [[1251, 1]]


PIXELS = np.random.default_rng(0).integers(256, size=(20, 4, 5, 3), dtype=np.uint8)
LABELS = np.arange(20) % 2


@pytest.mark.parametrize("options", [{}, {"scaling": "standard"}, {"reconstruct": "inverted"}])
def test_arrays_and_image_files_are_encoded_as_the_test_part_was(options, tmp_path, load, check):
    test = PIXELS[:3] // 2
    corpus = load((PIXELS, LABELS), test_data=(test, LABELS[:3]), **options)
    np.save(tmp_path / "a.npy", test)
    np.savez(tmp_path / "a.npz", y_test=LABELS[:3], x_test=test)
    (tmp_path / "images").mkdir()
    paths = [tmp_path / "images" / f"{index}.png" for index in range(3)]
    for path, pixels in zip(paths, test, strict=True):
        Image.fromarray(pixels).save(path)
    for data in (
        test,
        test.tolist(),
        tmp_path / "a.npy",
        tmp_path / "a.npz",
        paths,
        paths[0].parent,
    ):
        check(corpus, data)
    assert encoder_of(corpus).encode(paths[0].parent).files == list(map(str, paths))
    for data, message in ((test / 255, "must be pixels"), (test.swapaxes(1, 3), "of shape")):
        with pytest.raises(InputError, match=message):
            encoder_of(corpus).encode(data)


def test_a_column_of_images_is_encoded_as_the_test_file_was(write, load, check):
    rows = [f"{index}.png,{index % 2}\n" for index in range(20)]
    folder = write(
        {"train.csv": "file,y\n" + "".join(rows), "test.csv": "file,y\n" + rows[7] + rows[2]}
    )
    for index, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).convert("L" if index in (2, 7) else "RGB").save(
            folder / f"{index}.png"
        )
    check(load(folder), folder / "test.csv")


def test_named_arrays_are_found_in_any_order(tmp_path, load, check):
    test = {"age": np.arange(3.0), "scan": PIXELS[:3]}
    train = {"scan": PIXELS, "age": np.arange(20)}
    corpus = load((train, LABELS), test_data=(test, LABELS[:3]))
    np.savez(tmp_path / "a.npz", **test)
    check(corpus, test)
    check(corpus, tmp_path / "a.npz")
    with pytest.raises(InputError, match='needs the array "scan"'):
        encoder_of(corpus).encode({"age": [1]})


def test_a_format_with_labels_is_read_by_its_own_reader(write, load, check):
    def leaf(pixels):
        users = {"ann": {"x": pixels.reshape(len(pixels), -1).tolist(), "y": [0, 1] * 2}}
        return json.dumps({"user_data": users})

    folder = write({"train.json": leaf(PIXELS[:4]), "test.json": leaf(PIXELS[4:8])})
    check(load(folder), folder / "test.json")


def test_a_later_description_is_refused(folder, load):
    with pytest.raises(InputError, match="later fedsim"):
        Encoder(describe(load(folder)) | {"version": 2})
