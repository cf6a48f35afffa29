import numpy as np
import pandas as pd
import pytest

from tests.support import assert_same_results

OPTIONS = {
    "record_clients": True,
    "eval_metrics": "auc",
    "validation_fraction": 0.2,
    "rounds_per_eval": 2,
    "clients_per_round": 4,
    "client_dropout_rate": 0.3,
    "attacker_fraction": 0.3,
    "num_clients": 10,
}


def recorded(folder, name="e"):
    return pd.read_csv(folder / f"{name}.by_client.csv.bz2", dtype={"client": str})


def test_the_file_adds_up_to_the_results_and_resumes_exactly(train, tmp_path):
    results = train(total_rounds=4, **OPTIONS).results
    table = recorded(tmp_path)
    cohorts = table[table.split == "train"].groupby("round_num").num_examples
    assert cohorts.size().tolist() == results["clients/trained"][1:].tolist()
    assert cohorts.sum().tolist() == results["train/num_examples"][1:].tolist()
    for split, prefix in [("test", "eval"), ("validation", "validation")]:
        last = table[(table.split == split) & (table.round_num == 4)]
        loss = np.average(last.loss, weights=last.num_examples)
        assert loss == pytest.approx(results[f"{prefix}/loss"][4])
        assert last.auc.min() == results[f"{prefix}/by_client/auc/min"][4]
    attacks = table.groupby("client").attacker
    assert attacks.nunique().max() == 1 and attacks.max().sum() == 3

    for total_rounds in (1, 2, 4):  # Round 1 is scored as the last, and then loses its scores.
        train(experiment_name="cut", total_rounds=total_rounds, resume=True, **OPTIONS)
    assert_same_results(recorded(tmp_path, "cut"), table)


def test_a_clients_name_stays_text_and_the_named_attacker_is_the_one_that_attacks(train, tmp_path):
    rows = [f"{client},{i % 7},{i % 7 > 2}" for client in ("=1+1", "b") for i in range(40)]
    (tmp_path / "data.csv").write_text("\n".join(["client,x,label", *rows]))
    options = {"data": tmp_path / "data.csv", "record_clients": True, "clients_per_round": 1}
    results = train(total_rounds=8, attacker_fraction=0.5, **options).results
    cohorts = recorded(tmp_path).query("split == 'train'")
    assert set(cohorts.client) == {"'=1+1", "b"}
    assert (results["eval/loss"].diff()[1:] > 0).tolist() == (cohorts.attacker == 1).tolist()
