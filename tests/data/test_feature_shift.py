"""Rotation and noise that differ by client."""

import numpy as np
import pytest
from scipy import ndimage

from fedsim.base.errors import InputError
from fedsim.data import feature_shift

IMAGES = np.random.default_rng(0).integers(100, 156, (160, 8, 8), np.uint8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("shift"), np.arange(160)
    parts = {"x_train": IMAGES[:120], "x_test": IMAGES[120:]}
    np.savez(folder / "pool.npz", **parts, y_train=rows[:120] % 2, y_test=rows[120:] % 2)
    table = [f"{row % 7},{'pqq'[row % 3]},{row % 2},c{row // 80}" for row in rows]
    (folder / "table.csv").write_text("\n".join(["size,kind,label,client", *table]))
    (folder / "play.txt").write_text("to be or not to be\n" * 50)
    return folder


def of_client(split, client):
    return split.load(np.array([list(split.ids).index(client)]))


@pytest.mark.parametrize("shape", [(2, 7, 10), (2, 9, 6, 3)])
def test_a_rotation_is_scipys(shape):
    images = np.random.default_rng(0).random(shape, np.float32)
    expected = ndimage.rotate(images, 35, axes=(1, 2), reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose(feature_shift.rotated(images, 35), expected, atol=1e-5)


def test_a_client_has_its_own_angle_in_every_split(folder, load):
    division = {"num_clients": 8, "validation_fraction": 0.2, "unseen_test_fraction": 0.25}
    plain = load(folder / "pool.npz", **division)
    turned = load(folder / "pool.npz", **division, shift_rotation=270, shift_levels=4)
    assert (turned.task, turned.id) == (plain.task, plain.id)
    assert len(plain.splits()) == 4
    for name, split in plain.splits().items():
        for client in split.ids:
            x, y = of_client(split, client)
            turned_x, turned_y = of_client(turned.splits()[name], client)
            np.testing.assert_array_equal(turned_x, np.rot90(x, int(client) // 2, axes=(1, 2)))
            np.testing.assert_array_equal(turned_y, y)


def test_noise_rises_over_the_clients_and_repeats(folder, load):
    plain = load(folder / "pool.npz", num_clients=3)
    noisy, again = (load(folder / "pool.npz", num_clients=3, shift_noise=0.1) for _ in range(2))
    for name in ("train", "test"):
        for client, deviation in zip("012", (0, 0.05, 0.1), strict=True):
            before, after, repeated = (
                of_client(corpus.splits()[name], client)[0] / 255
                for corpus in (plain, noisy, again)
            )
            assert (after - before).std() == pytest.approx(deviation, rel=0.1)
            np.testing.assert_array_equal(after, repeated)


def test_noise_on_bytes_saturates(folder, load):
    x, _ = of_client(load(folder / "pool.npz", num_clients=2, shift_noise=100).train, "1")
    assert np.isin(x, (0, 255)).mean() > 0.98


def test_noise_leaves_a_tables_categories_alone(folder, load):
    columns = {"client_column": "client", "label_column": "label"}
    plain, noisy = (load(folder / "table.csv", **columns, shift_noise=noise) for noise in (0, 2))
    change = of_client(noisy.train, "c1")[0] - of_client(plain.train, "c1")[0]
    assert change.std(axis=0) == pytest.approx([2, 0, 0], rel=0.25)


def test_the_digest_follows_the_shift(folder, load):
    shifts = [{}, {"shift_noise": 1}, {"shift_noise": 2}, {"shift_rotation": 1}]
    shifts.append({"shift_rotation": 1, "shift_levels": 2})
    assert len({load(folder / "pool.npz", **shift).digest for shift in shifts}) == len(shifts)


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("pool.npz", {"shift_levels": 2}, "--shift_rotation or --shift_noise"),
        ("pool.npz", {"shift_noise": 1, "num_clients": 1}, "there is only one"),
        ("pool.npz", {"shift_noise": 1, "num_clients": 3, "shift_levels": 4}, "at most 3"),
        ("pool.npz", {"shift_rotation": 9, "scaling": "standard"}, "each pixel by its place"),
        ("table.csv", {"shift_rotation": 9}, "is for images"),
        ("table.csv", {"shift_noise": 1, "input_columns": ("kind",)}, "every input is a category"),
        ("play.txt", {"shift_noise": 1}, "--shift_noise would be ignored: this is a text task"),
    ],
)
def test_a_shift_that_does_not_apply_is_refused(file, options, message, folder, load):
    columns = {"label_column": "label"} if file == "table.csv" else {}
    with pytest.raises(InputError, match=message):
        load(folder / file, **columns, **options)
