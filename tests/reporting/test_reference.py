import pytest

import fedsim
from fedsim.reporting import reference
from tests.reporting.folders import analysis_of, reaching, write_run


@pytest.fixture
def load(tmp_path):
    for partition, size, rate in (("iid", 10, 0.1), ("shards", -1, 0.5)):
        own = {"partition": partition, "client_batch_size": size, "client_learning_rate": rate}
        write_run(tmp_path, partition, reaching(2), target_accuracy=0.9, **own)

    def load(text, **options):
        (tmp_path / "paper.csv").write_bytes(text.encode())
        found = reference.load(tmp_path / "paper.csv", analysis_of(tmp_path, **options))
        return {s.runs[0].name: value for s, value in found.values.items()}, found.num_unmatched

    return load


@pytest.mark.parametrize(
    "text",
    [
        "partition,paper\niid,87\nshards,1664\n",
        "\ufeffTable 1\r\n\r\nPaper ;Partition\r\n87; IID\r\n;\r\n1 664;Shards\r\n",
        "partition,paper,Source\niid,87,Table 1\nshards,1664,\n",
        "Client learning rate;paper\n0,1;87\n0,5;1664\n",
        "client_batch_size\tpaper\n10.0\t87\n∞\t1664\n50\tn/a\n",
        "partition,client_batch_size,paper,\niid,,87,\n,-1,1664,\n",
    ],
)
def test_a_table_is_read_however_it_was_saved(load, text):
    assert load(text) == ({"iid": 87, "shards": 1664}, 0)


def test_a_figure_for_another_target_is_not_shown(load):
    text = "target_accuracy,partition,paper\n90%,iid,87\n"
    assert load(text) == ({"iid": 87}, 0)
    assert load(text, target=0.5) == ({}, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        ("partiton,paper\niid,87\n", 'Did you mean "partition"'),
        ("partition,paper\niid,many\n", '"many" in "paper" is no number'),
        ('partition,paper\niid,"1,664"\n', "two ways"),
        ("partition,paper\nshards,5\niid,1,664\nx,5\n", "does not fit the header"),
        ("partition,paper\niid,87\niid,88\n", "different values for IID"),
        ("partition,Partition,paper\niid,iid,87\n", "two columns"),
        pytest.param("partition,paper\n" + "iid,87\n" * 10_000, "64 KiB", id="large"),
    ],
)
def test_a_doubtful_table_is_refused(load, text, cause):
    with pytest.raises(fedsim.InputError, match=cause):
        load(text)
