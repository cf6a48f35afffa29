import dataclasses

import numpy as np
import pytest

from fedsim.base.errors import InputError
from fedsim.training import evaluator
from tests import reference
from tests.support import clients_of, corpus_of, train_rounds, weights_of


def test_each_split_is_scored_by_example_and_by_client():
    sizes = np.random.default_rng(0).integers(0, 30, 40).tolist()
    corpus = dataclasses.replace(corpus_of(), unseen_test=corpus_of(sizes).train)
    trainer, [_, state], _ = train_rounds(corpus, 1, model="linear")
    row, weights = trainer.evaluate(state).row, weights_of(state)
    for name, split in (("eval", corpus.test), ("unseen_test", corpus.unseen_test)):
        clients = [client for client in clients_of(split) if len(client[1])]
        right = [reference.forward(weights, x)[1].argmax(1) == y for x, y in clients]
        each = [answers.mean() for answers in right]
        found = [row[f"{name}/by_client/{part}"] for part in ("mean", "p10", "worst")]
        assert found == pytest.approx([np.mean(each), np.percentile(each, 10), min(each)])
        by_example = row[f"{name}/sparse_categorical_accuracy"]
        assert by_example == pytest.approx(np.concatenate(right).mean())
    assert not any(column.startswith(("validation/", "personalized/")) for column in row)


def test_a_regression_reports_errors_in_the_datas_unit(train, tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "data.npz", x=np.zeros((2000, 1)), y=rng.uniform(0, 4000, 2000))
    options = {"data": tmp_path / "data.npz", "num_clients": 10, "total_rounds": 1}
    row = train(validation_fraction=0.2, **options).results.iloc[-1]
    errors = [row[f"{name}/mean_absolute_error"] for name in ("train", "eval", "validation")]
    assert errors == pytest.approx([1000] * 3, rel=0.1)
    assert row["eval/by_client/mean"] < row["eval/by_client/p10"] < row["eval/by_client/worst"]


def test_clients_are_scored_in_several_passes_to_the_same_result_or_refused(monkeypatch):
    def evaluated():
        trainer, states, _ = train_rounds(corpus_of(), 0, model="linear", eval_metrics="auc,f1")
        row = trainer.evaluate(states[0]).row
        return {name: row[name] for name in row if name.startswith("eval/")}, trainer

    at_once, _ = evaluated()
    monkeypatch.setattr(evaluator, "_VALUES_A_PASS", 20)
    in_passes, trainer = evaluated()
    assert len(trainer._evaluator._passes["eval"]) == 2
    assert in_passes == pytest.approx(at_once, rel=1e-12)
    monkeypatch.setattr(evaluator, "_MOST_VALUES_OF_A_CLIENT", 40)
    with pytest.raises(InputError, match="auc needs all of a client's outputs, and those of 'c2'"):
        evaluated()
