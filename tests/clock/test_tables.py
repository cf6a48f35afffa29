import gzip

import numpy as np
import pandas as pd
import pytest

from fedsim import InputError
from fedsim.clock.config import ClockConfig
from fedsim.training import devices

IDS = ["a", "007"]
HEADER = "client,seconds_per_example,down_bytes_per_s,up_bytes_per_s\n"
CLEAN = HEADER + "007,0.25,2000000,500\na,1.5,1e6,100\n"


@pytest.fixture
def load(tmp_path):
    def load(text, flag="client_profiles", name="t.csv", **options):
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        config = ClockConfig(**{"client_profiles": "equal", flag: tmp_path / name}, **options)
        read = devices.load_profiles if flag == "client_profiles" else devices.load_availability
        notes = []
        return read(config, IDS, notes), " ".join(notes)

    return load


def test_profiles_are_the_same_however_they_were_saved(load, tmp_path):
    sheet = (
        "\ufeffOur phones\r\n\r\nUp bytes per s;Client ID;Make;Seconds per example;Down-bytes-per-s"
        "\r\n100; a ;x;1,5;1.000.000\r\n;;;;\r\n7;gone;y;1;1\r\n500;007;z;0,25;2 000 000\r\n"
    )
    clean, no_notes = load(CLEAN)
    frame = pd.read_csv(tmp_path / "t.csv", dtype={"client": str})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    saved, notes = load(sheet)
    others = [load(None, name=name)[0] for name in ("t.parquet", "t.jsonl")]
    for found in (clean, saved, *others, load(gzip.compress(CLEAN.encode()), name="t.csv.gz")[0]):
        np.testing.assert_equal(tuple(found), ([1.5, 0.25], [1e6, 2e6], [100, 500]))
    assert not no_notes and all(word in notes for word in ("title", "Make", '"gone"'))


@pytest.mark.parametrize(
    "text, words",
    [
        (CLEAN.replace("100\n", "0\n"), r'data row 2 \(client "a"\): up_bytes_per_s is 0\.'),
        (CLEAN.replace("0.25", "-1"), "data row 1 .*seconds_per_example is -1"),
        (CLEAN.replace("1e6", ""), 'data row 2, "down_bytes_per_s": there is no number'),
        (CLEAN.replace("1e6", "fast"), "data row 2.*'fast' is not a plain number"),
        (CLEAN.replace("1e6", "inf"), "data row 2.*too large"),
        (CLEAN.replace("007", "008"), 'no row for 1 of the 2 clients: "007".*such as "008"'),
        (CLEAN.replace("007", "7.0"), "data row 1 .*spelt nearly so"),
        (CLEAN + "a,1,1,1\n", "data row 3 .*an earlier row"),
        (CLEAN.replace("up_bytes_per_s", "mbps"), 'no column "up_bytes_per_s".*mbps'),
        (HEADER, "has no rows"),
        (None, "there is no file.*equal, lognormal, pareto"),
    ],
)
def test_a_bad_profile_is_refused_by_its_row(text, words, load):
    with pytest.raises(InputError, match=words):
        load(text)


def test_a_pickle_is_not_opened(load):
    with pytest.raises(InputError, match="Convert it"):
        load(b"\x80\x04", name="client_device_capacity")


def test_durations_are_not_taken_for_their_ticks(load, tmp_path):
    frame = pd.DataFrame({"client": ["a"], "start_s": 0, "end_s": pd.Timedelta(seconds=1)})
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="plain seconds"):
        load(None, "availability", name="t.parquet")


def test_intervals_may_overlap_and_a_client_without_one_is_named(load):
    online, notes = load("client,Start,End\na,5,9\na,0,6\n007,3,3\n", "availability")
    assert online.online_until(np.arange(2), 3).tolist() == [9, -np.inf]
    assert 'never online: "007"' in notes


@pytest.mark.parametrize(
    "rows, words",
    [
        ("a,0,1\na,5,4", "data row 2 .*ends at 4, before"),
        ("a,0,1\nA,2,4", "data row 2 .*spelt nearly so"),
        ("a,-1,4", "data row 1 .*starts at -1"),
        ("a,0,11", "data row 1 .*after --availability_period_s"),
        ("a,2,2\nb,0,9", 'nobody is ever online.*such as "b"'),
        ("a,08:00,17:00", "data row 1.*'08:00' is not a plain number"),
    ],
)
def test_a_bad_interval_is_refused_by_its_row(rows, words, load):
    with pytest.raises(InputError, match=words):
        load(f"client,start_s,end_s\n{rows}\n", "availability", availability_period_s=10)
