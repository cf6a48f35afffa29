"""Predictions on a run's test rows give its own score: by the command, in Python, and exported."""

import dataclasses
import json
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics

import fedsim
from fedsim.cli.main import main
from fedsim.data.encoding import encoder
from fedsim.data.loading import load_corpus
from fedsim.models.loading import build_model
from fedsim.registry import holdouts
from fedsim.registry.exporting import keras_file
from fedsim.training.outputs.registry import Registry
from fedsim.training.prediction.answers import typed
from fedsim.training.prediction.trained_model import TrainedModel

NUMBERS = ["age (y)", "Dose/kg"]
MIXED = [*NUMBERS, "town", "ward", "pulse"]
OWN = """
import {} as keras
L = keras.layers
def several():
    town, rest = keras.Input((3,), name="town"), keras.Input((5,), name="rest")
    h = L.Concatenate()([town, rest])
    outputs = [L.Dense(1, "sigmoid", name="fever")(h), L.Dense(1, name="cost")(h)]
    return keras.Model([town, rest], outputs)
def regression():
    model = keras.Sequential([keras.Input((2,)), L.Dense(1)])
    model.compile(loss="mae")
    return model
def separate():
    return keras.Sequential([L.Dense(3, "sigmoid")])
"""
TABLE = {"input_columns": MIXED, "categorical_columns": "ward", "missing_values": "-999"}
RUNS = {
    "classes": TABLE | {"label_column": "outcome", "validation_fraction": 0.2, "loss": "focal"}
    | {"eval_metrics": "auc", "weight_column": "weight", "class_weight": "balanced"},
    "number": {"input_columns": NUMBERS, "label_column": "cost"},
    "text": {"text_column": "note", "label_column": "grade", "model": "bag_of_words"},
    "labels": {"input_columns": NUMBERS, "label_column": "fever,cough"},
    "several": TABLE | {"label_column": "fever,cost", "model": "old.py:several"},
    "own": {"input_columns": NUMBERS, "label_column": "cost", "model": "new.py:regression"},
}  # fmt: skip

PLAIN = """
import json, sys
sys.modules["fedsim"] = None
import keras, numpy as np, pandas as pd, tensorflow as tf, tf_keras
rows = pd.read_csv("test.csv")
found = {}
for path, (how, columns) in json.loads(sys.argv[1]).items():
    if how == "array":
        facts = json.load(open(f"{path}.json"))
        x = rows[columns].to_numpy()
        versions = [keras] if path.startswith("own") else [keras, tf_keras]
        loaders = [version.models.load_model for version in versions]
        models = [load(path) for load in (loaders if "." in path else [tf.saved_model.load])]
        scaled = (x - facts["inputs"]["mean"]) / facts["inputs"]["deviation"]
        target = facts["target"]
        answers = [np.array(model(scaled)) * target["scale"] + target["mean"] for model in models]
        answers += [] if "bare" in path else [np.array(model(x)) for model in models]
        found[path] = np.array(answers)[:, :, 0].tolist()
        continue
    raw = {name: rows[name].fillna("") if name == "town" else rows[name] for name in columns}
    raw = {name: column.to_numpy() for name, column in raw.items()}
    raw = raw.get("note", raw)
    if "." not in path:
        model = tf.saved_model.load(path)
        answers = model.predict(raw)
    else:
        version = tf_keras if path.startswith("several") else keras
        answers = version.models.load_model(path).predict(raw, verbose=0)
    found[path] = {name: np.array(values).tolist() for name, values in answers.items()}
json.dump(found, open("found.json", "w"), default=bytes.decode)
"""


def patients(count=150):
    rng = np.random.default_rng(0)
    age = rng.normal(50, 10, count).round(1)
    dose = rng.normal(900, 200, count).round()
    town = rng.choice(["Århus", "Bern", "La Paz", None], count)
    grade = rng.choice([-1, 2, 10], count)
    words = {-1: "Poor, cold!", 2: "fair", 10: "GREAT café"}
    return pd.DataFrame(
        {
            "site": rng.choice(["a", "b", "c"], count),
            "split": np.where(np.arange(count) % 3, "train", "test"),
            "age (y)": age,
            "Dose/kg": dose,
            "town": town,
            "ward": rng.choice([3, 7], count),
            "pulse": rng.choice([60, 70, 90, np.nan, -999], count),
            "weight": rng.random(count),
            "note": [f"{words[each]} visit {index}" for index, each in enumerate(grade)],
            "grade": grade,
            "outcome": np.where(age > 55, "=Ill", np.where(town == "Århus", "Tired", "Well")),
            "cost": 20 * age - dose + rng.normal(size=count),
            "fever": np.where(age > 50, "yes", "no"),
            "cough": (dose > 900).astype(int),
        }
    )


@pytest.fixture(scope="module")
def study(tmp_path_factory, runtime):
    folder = tmp_path_factory.mktemp("study")
    table = patients()
    table.to_csv(folder / "all.csv", index=False)
    rows = table[table["split"] == "test"]
    rows.to_csv(folder / "test.csv", index=False)
    (folder / "old.py").write_text(OWN.format("tf_keras"))
    (folder / "new.py").write_text(OWN.format("keras"))
    common = {"data": "all.csv", "client_column": "site", "split_column": "split"}
    common |= {"root_output_dir": folder, "total_rounds": 2, "rounds_per_model": 1}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        results = {}
        for name, options in RUNS.items():
            options = common | {"model": "linear", "experiment_name": name} | options
            results[name] = fedsim.run(fedsim.RunConfig(**options), quiet=True)
    return SimpleNamespace(folder=folder, rows=rows, results=results)


@pytest.fixture
def command(study, monkeypatch, capsys):
    monkeypatch.chdir(study.folder)

    def command(line, status=0):
        found = main([*line.split(), "--root_output_dir=."])
        printed = "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return command


def scores_of(name, rows, found):
    """Returns what scikit-learn makes of the predictions, by the run's names for it."""
    chances = found.filter(like="probability/")
    if name == "classes":
        assert list(chances) == ["probability/=Ill", "probability/Tired", "probability/Well"]
        own = chances.to_numpy()[pd.get_dummies(rows["outcome"]).to_numpy()]
        return {
            "sparse_categorical_accuracy": np.mean(rows["outcome"] == found["prediction"]),
            "loss": np.mean(-((1 - own) ** 2) * np.log(own)),
        }
    if name == "text":
        return {
            "sparse_categorical_accuracy": np.mean(rows["grade"] == found["prediction"]),
            "loss": metrics.log_loss(rows["grade"], chances),
        }
    if name == "labels":
        hits = [rows[label] == found[f"prediction/{label}"] for label in ("fever", "cough")]
        losses = [metrics.log_loss(rows[n], found[f"probability/{n}"]) for n in ("fever", "cough")]
        return {"binary_accuracy": np.mean(hits), "loss": np.mean(losses)}
    if name == "several":
        return {
            "fever/loss": metrics.log_loss(rows["fever"], chances),
            "cost/mean_absolute_error": np.mean(abs(rows["cost"] - found["prediction/cost"])),
        }
    return {"mean_absolute_error": metrics.mean_absolute_error(rows["cost"], found["prediction"])}


@pytest.mark.parametrize("name", RUNS)
def test_the_test_rows_give_the_runs_own_score(name, study, command, cache, monkeypatch):
    monkeypatch.setattr(encoder, "_VALUES_A_PART", 64)  # So that the file is written in parts.
    result = study.results[name]
    found = result.model.predict(study.rows)
    for metric, value in scores_of(name, study.rows, found).items():
        assert value == pytest.approx(result.results[f"eval/{metric}"].iloc[-1], rel=1e-4)

    assert "Wrote 50 predictions" in command(
        f"predict {name}:latest --data=test.csv --output=p.csv"
    )
    written = pd.read_csv("p.csv").replace("'=Ill", "=Ill").set_index(study.rows.index)
    pd.testing.assert_frame_equal(written, found, check_dtype=name == "text", rtol=1e-4)
    assert not list(cache.iterdir())


def test_exports_answer_alike_without_fedsim(study, command):
    cases = {"number.keras": "", "number": "", "own.keras": "", "number-bare": "--bare"}
    plan = dict.fromkeys(cases, ("array", NUMBERS))
    for name in ("classes", "classes.keras", "text", "text.keras", "labels.keras", "several.keras"):
        cases[name] = "--raw" * (name == "classes.keras")
        plan[name] = ("raw", RUNS[name.partition(".")[0]].get("input_columns", ["note"]))
    run_of = {path: path.replace("-", ".").partition(".")[0] for path in cases}
    for path, flag in cases.items():
        command(f"models export {run_of[path]} --output={path} {flag}")
    subprocess.run([sys.executable, "-c", PLAIN, json.dumps(plan)], check=True, timeout=200)

    for path, found in json.loads((study.folder / "found.json").read_text()).items():
        expected = study.results[run_of[path]].model.predict(study.rows)
        if plan[path][0] == "array":
            np.testing.assert_allclose(found, [expected["prediction"]] * len(found), atol=1e-2)
            continue
        assert {column.partition("/")[0] for column in expected} == {
            key.partition("/")[0] for key in found
        }
        for key, values in found.items():
            wanted = expected.filter(regex=f"^{key}").squeeze(axis=1)
            if run_of[path] == "labels":
                wanted = wanted.replace({"no": 0, "yes": 1}).astype(float)
            if isinstance(values[0], str | int):
                assert values == wanted.tolist(), (path, key)
            else:
                np.testing.assert_allclose(values, wanted, rtol=1e-4, atol=1e-3, err_msg=path)
    assert b"Lambda" not in zipfile.ZipFile("classes.keras").read("config.json")


def test_a_keras_file_that_would_answer_otherwise_is_refused(study):
    generation = Registry(study.folder).find("classes")
    config = dataclasses.replace(generation.config, model=f"{study.folder}/old.py:separate")
    model = build_model(config, generation.task)
    weights = [[10 * np.array(weight) for weight in model.initial_weights(0)], []]
    with pytest.raises(keras_file.MismatchError):
        keras_file.in_raw_form(
            model, model.to_keras(*weights), generation.facts["encoding"], weights
        )


def test_a_table_with_categories_is_exported_as_early_releases_did(study, command):
    assert "With --raw, it takes a dict" in command("models export classes --output=c.keras")
    facts = json.loads((study.folder / "c.keras.json").read_text())
    assert facts == Registry(".").find("classes").facts


def test_bad_input_gets_one_message_and_changes_nothing(study, command):
    study.rows.drop(columns=["town", "pulse"]).to_csv("less.csv", index=False)
    before = {path: path.read_bytes() for path in study.folder.glob("*.csv")}
    predict = "predict classes --data=less.csv --output="
    assert 'needs the columns "town", "pulse"' in command(f"{predict}new/p.csv", status=2)
    assert "would change --data" in command(f"{predict}./less.csv", status=2)
    assert "does not hold predictions" in command(f"{predict}all.csv", status=2)
    assert "must end in .csv" in command(f"{predict}p.xlsx", status=2)
    assert before == {path: path.read_bytes() for path in study.folder.glob("*.csv")}
    assert not (study.folder / "new").exists()


def test_a_row_without_a_prediction_is_named(study, command):
    (study.folder / "gap.csv").write_text("age (y);Dose/kg\n50;900\n;\n60;900\n")
    assert "left out as empty: 1" in command("predict number --data=gap.csv --output=g.csv")
    generation = Registry(".").find("number")
    huge = [[np.full_like(weight, 1e30) for weight in part] for part in generation.weights()]
    with pytest.raises(fedsim.InputError, match="no finite answer for example 2"):
        TrainedModel(generation, huge).predict([[50, 900], [1e30, 900]])


def test_the_best_generation_and_new_tasks_work_in_every_command(study, command):
    assert "classes:best" in command("models list")
    assert "up to its round" in command("models show classes:best")
    assert "of classes:best" in command("predict classes:best --data=test.csv --output=b.csv")
    assert "'=Ill" in (study.folder / "b.csv").read_text()
    assert "classes:best has" in command("match classes:best classes:1")
    assert "summed loss" in command("match several:1 several:2")
    assert "cross-entropy" in command("match text:1 text:2")
    assert "classes:best" in command("ratings")
    assert "cannot write" in command("sample text", status=2)

    for model, split in {"classes:best": "validation", "own": "eval", "labels": "eval"}.items():
        generation = Registry(".").find(model)
        row = study.results[generation.run].results.iloc[generation.round_num]
        lines = command(f"validate {model}").splitlines()[1:-1]
        scores = {name: float(value) for name, value in map(str.split, lines)}
        for column in row.filter(regex=f"^{split}/").index:
            assert scores[column.partition("/")[2]] == pytest.approx(row[column], rel=1e-4)


def test_a_category_that_is_a_number_may_have_a_decimal_comma(study, tmp_path):
    rows = study.rows.astype({"ward": float})
    rows.to_csv(tmp_path / "saved.csv", sep=";", decimal=",", index=False)
    model = study.results["classes"].model
    expected = model.predict(study.rows).reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict(tmp_path / "saved.csv"), expected)


def test_no_match_is_played_on_the_examples_that_chose_the_best_model():
    best, other = (
        load_corpus(fedsim.CorpusConfig(seed=seed, validation_fraction=0.3)).origin
        for seed in (0, 1)
    )
    chose = best.division.splits["validation"].rows

    def num_played(legs):
        return sum(np.isin(leg.groups.rows, chose).sum() for leg in legs)

    assert num_played(holdouts.of_legs(best, other)) > 0
    assert num_played(holdouts.of_legs(best, other, (True, False))) == 0
    assert num_played(holdouts.of_legs(other, best, (False, True))) == 0


def test_an_early_releases_generation_predicts_alike(study, tmp_path, cache):
    (tmp_path / "models/e").mkdir(parents=True)
    generation = Registry(study.folder).find("classes")
    facts = {n: v for n, v in generation.facts.items() if n not in ("encoding", "has_gaps")}
    facts["task"] = dict(list(facts["task"].items())[:4])

    def load():
        with (
            zipfile.ZipFile(generation.path) as source,
            zipfile.ZipFile(tmp_path / "models/e/000001-old.zip", "w") as archive,
        ):
            for name in source.namelist():
                is_facts = name == "generation.json"
                archive.writestr(name, json.dumps(facts) if is_facts else source.read(name))
        return fedsim.load_model("e", tmp_path)

    expected = study.results["classes"].model.predict(study.rows).iloc[:, 1:]
    np.testing.assert_array_equal(load().predict(study.rows).iloc[:, 1:], expected)
    facts["spec"]["corpus"]["data"] = facts["corpus_id"]
    with pytest.raises(fedsim.InputError, match="early release"):
        load()


def test_python_objects_and_image_files(train, cli, tmp_path, caplog):
    import tf_keras

    def build(task, width=3):
        return tf_keras.Sequential([tf_keras.layers.Flatten(), tf_keras.layers.Dense(width)])

    x = np.random.default_rng(0).integers(256, size=(30, 6, 6), dtype=np.uint8)
    y = np.arange(30) % 3
    result = train(data=(x, y), test_data=(x[:9], y[:9]), model=build, total_rounds=1)
    found = fedsim.load_model("e:1", tmp_path, model=build).predict(x[:9])
    loss = metrics.log_loss(y[:9], found.iloc[:, 1:])
    assert loss == pytest.approx(result.results["eval/loss"].iloc[-1], rel=1e-4)
    assert found["prediction"].dtype == np.int64 and "is not as it was" not in caplog.text
    with pytest.raises(fedsim.InputError, match="model=build"):
        fedsim.load_model("e", tmp_path)

    def other():
        return tf_keras.Sequential([build(None, 4), tf_keras.layers.Dense(3)])

    with pytest.raises(fedsim.InputError, match="do not fit"):
        fedsim.load_model("e", tmp_path, model=other)
    assert "is not as it was" in caplog.text

    Registry(tmp_path).find("e").path.unlink()  # As a later run with --overwrite would.
    Image.fromarray(x[4]).save(tmp_path / "scan.png")
    [of_file] = result.model.predict(tmp_path / "scan.png").to_dict("records")
    assert of_file == pytest.approx({"file": str(tmp_path / "scan.png"), **found.iloc[4]})


def test_a_run_without_a_model_says_why(train, cli):
    with pytest.raises(fedsim.InputError, match="none in 0 rounds"):
        train(total_rounds=0, num_clients=2).model.predict([])
    assert "none in 0 rounds" in cli("predict", "e", "--data=a.csv", "--output=b.csv", status=2)


@given(st.lists(st.sampled_from(["1", "+1", "01", "1.0", "-0", "0", "true", "True"]), unique=True))
def test_classes_stay_apart_in_their_type(classes):
    assert len(set(typed(classes))) == len(classes)


def test_classes_come_back_in_the_datas_type():
    kinds = [["-1", "10"], ["0.5", "1"], ["False", "True"], ["01", "2"], ["1.1", "1.10"]]
    assert [typed(classes).dtype.kind for classes in kinds] == list("ifbOO")
