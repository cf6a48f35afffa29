import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedsim import InputError
from fedsim.base import flagfiles


def read(text, folder):
    (folder / "f").write_text(text)
    return flagfiles.expand([f"--flagfile={folder / 'f'}"])


@pytest.mark.parametrize(
    "text",
    [
        "--name=my run --seed=3 --nodropout",
        "--name 'my run'\t--seed 3 \\\n--nodropout\\",
        '--name="my run"  # Not --seed=4.\n--seed=3 // Three.\n--nodropout #',
    ],
)
def test_further_flags_and_comments_are_no_part_of_a_value(text, tmp_path):
    assert read(text, tmp_path) == ["--name=my run", "--seed=3", "--nodropout"]


@pytest.mark.parametrize("value", ["subject#", "-1", "a - b", "it's", "http://a", "a--b"])
def test_other_values_stay_whole(value, tmp_path):
    assert read(f"--name={value}", tmp_path) == [f"--name={value}"]


def test_what_may_be_a_comment_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 2 .* '#3', which may be a comment"):
        read("\n--name=run #3", tmp_path)


@given(st.text(" #-/\\a='", max_size=8))
def test_a_value_that_is_written_reads_back(tmp_path_factory, value):
    line = flagfiles.line_for("name", value)
    assert read(line, tmp_path_factory.getbasetemp()) == [f"--name={value}"]
