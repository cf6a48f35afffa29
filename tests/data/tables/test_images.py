"""A column of images: paths, or the bytes that Hugging Face and Spark store."""

import io
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from fedsim.base.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(4, 2, 3, 3), dtype=np.uint8)
LABELS = [0, 1, 1, 0]


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def files(folder):
    return {f"{folder}/{row}.png": png(pixels) for row, pixels in enumerate(PIXELS)}


def listing(form):
    rows = (f"{form.format(row)},{label}\n" for row, label in enumerate(LABELS))
    return "file,label\n" + "".join(rows)


def as_spark_does(pixels):
    blue_first = pixels[..., ::-1].tobytes()
    return {"origin": "", "height": 2, "width": 3, "nChannels": 3, "mode": 16, "data": blue_first}


@pytest.mark.parametrize(
    "cell", [png, lambda pixels: {"bytes": png(pixels), "path": None}, as_spark_does]
)
def test_parquet_holds_images_as_bytes(cell, tmp_path, store):
    columns = {"picture": list(map(cell, PIXELS)), "label": LABELS, "width": [3] * 4}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    stored = store(tmp_path / "a.parquet")
    np.testing.assert_array_equal(stored.array("x"), PIXELS, strict=True)
    assert stored.array("y").tolist() == LABELS
    assert "images are the only inputs: width" in str(stored.notes)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("pictures/{}.png", {}),
        ("pictures\\{}.png", {}),
        ("{}.png", {}),
        ("{}", {"image_column": "file"}),
    ],
)
@pytest.mark.parametrize("given", ["", "index.csv"], ids=["folder", "table"])
def test_a_table_names_its_images_by_path(form, options, given, write, store):
    folder = write(files("pictures") | {"index.csv": listing(form)})
    stored = store(folder / given, **options)
    np.testing.assert_array_equal(stored.array("x"), PIXELS, strict=True)


def test_fedscale_opens_as_published(write, store, contents):
    header = "client_id,sample_path,label_name,label_id\n"
    mapping = {
        "client_data_mapping/train.csv": header + "7,data/0.png,a,0\n9,data/1.png,b,1\n",
        "client_data_mapping/test.csv": header + "3,data/2.png,b,1\n",
    }
    stored = store(write(files("data") | mapping))
    assert contents(stored) == {"7": [(PIXELS[0].tolist(), "0")], "9": [(PIXELS[1].tolist(), "1")]}
    assert contents(stored, "test") == {"3": [(PIXELS[2].tolist(), "1")]}


def test_a_changed_image_is_read_again_though_its_table_is_the_same(write, store):
    path = write(files("pictures") | {"index.csv": listing("pictures/{}.png")}) / "index.csv"
    store(path)
    write({"pictures/0.png": png(PIXELS[0] * 0)})
    assert not store(path).array("x")[0].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"index.csv": listing("pictures/{}0.png")}, "there is no file pictures/00.png"),
        ({"pictures/2.png": png(PIXELS[2, :1])}, r"differ in size: .*2\.png is 3x1"),
        ({"pictures/2.png": "no image"}, r"2\.png"),
    ],
)
def test_an_unusable_image_is_named(change, message, write, store):
    folder = write(files("pictures") | {"index.csv": listing("pictures/{}.png")} | change)
    with pytest.raises(InputError, match=message):
        store(folder / "index.csv")


def test_an_archive_reaches_no_image_outside_it(write, store):
    outside = write(files("pictures"), "outside")
    folder = write({"index.csv": listing(f"{outside}/pictures/{{}}.png")})
    np.testing.assert_array_equal(store(folder).array("x"), PIXELS)  # A folder may reach them.
    with pytest.raises(InputError, match="there is no file"):
        store(shutil.make_archive(folder, "zip", folder))
