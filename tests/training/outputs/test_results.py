import resource
import signal
from pathlib import Path

import pytest

from fedsim import InputError
from fedsim.training.outputs import results


def bytes_written():
    return int(Path("/proc/thread-self/io").read_text().split("wchar:")[1].split()[0])


def test_each_row_is_written_once(tmp_path):
    file = results.ResultsFile(path := tmp_path / "e.csv.bz2")
    rows = [{"round_num": number, "loss": 1 / (number + 1)} for number in range(300)]
    before = bytes_written()
    for row in rows:
        file.add(row)
    assert bytes_written() - before < 2 * path.stat().st_size
    assert results.parse(path.read_bytes()) == rows


def test_a_file_that_was_removed_meanwhile_comes_back_whole(tmp_path):
    file = results.ResultsFile(path := tmp_path / "e.csv.bz2")
    file.add({"round_num": 0})
    path.unlink()
    file.add({"round_num": 1})
    assert results.parse(path.read_bytes()) == [{"round_num": 0}, {"round_num": 1}]


def test_a_row_that_does_not_fit_the_disk_leaves_the_others(tmp_path):
    file = results.ResultsFile(path := tmp_path / "e.csv.bz2")
    file.add({"round_num": 0})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    with pytest.raises(InputError, match="Free some disk space"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 10, limits[1]))
        try:
            file.add({"round_num": 1})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert results.parse(path.read_bytes()) == [{"round_num": 0}]
