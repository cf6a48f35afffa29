"""The file of personal models gives back every bit, and holds no more than it must."""

import numpy as np
import pytest

from fedsim import InputError
from fedsim.training.outputs import personal_models

BODY = np.ones((100, 100), np.float32)
SERVER = ([BODY, np.zeros(1000, np.float32)], [np.array(0, np.int64)])
ORIGIN = {"round_num": 3}


def model(head, count=0):
    return [BODY.copy(), np.full(1000, head, np.float32)], [np.array(count, np.int64)]


def test_it_holds_only_what_differs_and_equal_models_once(tmp_path):
    models = {"../a": model(2, 7), "": model(np.nan), "\udc80\n": model(0), "A": model(-0.0)}
    models |= {f"untrained {i}": model(5) for i in range(100)}
    path = tmp_path / "p.zip"
    personal_models.write(path, ORIGIN, SERVER, iter(models.items()))
    for client, expected in models.items():
        found = personal_models.read(path, ORIGIN, SERVER, client)
        for part, expected_part in zip(found, expected, strict=True):
            for weight, wanted in zip(part, expected_part, strict=True):
                np.testing.assert_array_equal(weight, wanted, strict=True)
                assert weight.tobytes() == wanted.tobytes()
    assert path.stat().st_size < 5 * 4000  # Four heads, and the ids.
    assert list(tmp_path.iterdir()) == [path]


def test_another_rounds_file_and_a_damaged_one_are_refused(tmp_path):
    path = tmp_path / "p.zip"
    personal_models.write(path, ORIGIN, SERVER, [("a", model(1))])
    with pytest.raises(InputError, match="another run or round"):
        personal_models.read(path, {"round_num": 4}, SERVER, "a")
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        personal_models.read(path, ORIGIN, SERVER, "a")
