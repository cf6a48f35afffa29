"""The one way to extend: a name, `path.py:name` and the object itself all give the same run."""

import ast
import inspect
import sys
import threading
import types

import numpy as np
import pytest

import fedsim
from fedsim.algorithms.aggregation_config import AGGREGATORS, ATTACKS
from fedsim.algorithms.config import ALGORITHMS
from fedsim.base import parts, user_code
from fedsim.clock.config import SELECTIONS
from fedsim.metrics.config import LOSSES, METRICS
from tests.support import assert_same_results, results_of

TABLES = {
    "algorithm": ALGORITHMS,
    "aggregator": AGGREGATORS,
    "attack": ATTACKS,
    "selection": SELECTIONS,
    "eval_metrics": METRICS,
    "loss": LOSSES,
}
# What the public methods are given and return. A part names these only in its annotations.
TYPES = {"Client", "OptimizerState", "Predictions", "Setup", "Sums", "Task", "Trained", "Weights"}
TYPES |= {"BatchResult", "ForwardPass", "GradientAt", "Population", "Scored", "Tally"}


@pytest.mark.parametrize("flag, name", [(flag, name) for flag in TABLES for name in TABLES[flag]])
@pytest.mark.usefixtures("runtime")
def test_a_built_in_part_uses_only_what_is_public(flag, name):
    tree = ast.parse(inspect.getsource(inspect.getmodule(parts.load(flag, name, TABLES[flag]))))
    nodes = list(ast.walk(tree))
    imports = [n for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith("fedsim")]
    imported = {alias.name for node in imports for alias in node.names}
    assert imported - TYPES - set(fedsim.__all__) == set()
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    private = [ast.unparse(node) for node in attributes if node.attr.startswith("_")]
    own = ("self._", "super()._")
    assert [text for text in private if not text.startswith(own) and "_replace" not in text] == []


@pytest.mark.parametrize(
    "names",
    [
        {"algorithm": "fedprox", "aggregator": "krum", "attack": "label_flip"},
        {"algorithm": "local_only"},
    ],
    ids=["fedprox", "local_only"],
)
def test_a_built_in_part_runs_the_same_when_it_is_given_as_the_users_own(names, train, tmp_path):
    objects = {flag: parts.load(flag, name, TABLES[flag]) for flag, name in names.items()}
    files = {flag: f"{inspect.getfile(part)}:{part.__name__}" for flag, part in objects.items()}
    more = {"attacker_fraction": 0.3} if "attack" in names else {}
    import_path = list(sys.path)
    for form, options in {"names": names, "objects": objects, "files": files}.items():
        train(experiment_name=form, total_rounds=2, **options, **more)
        assert_same_results(results_of(tmp_path, form), results_of(tmp_path, "names"))
    assert sys.path == import_path


class Halved(fedsim.FedAvg):
    def server_update(self, change, extra, shared, weight):
        return fedsim.vectors.times(SETTINGS["factor"], change), shared


SETTINGS = {"factor": 0.5}


def test_an_object_resumes_exactly_until_a_value_that_it_uses_changes(train, monkeypatch):
    train(algorithm=Halved, total_rounds=1)
    resumed = train(algorithm=Halved, resume=True)
    whole = train(experiment_name="whole", server_learning_rate=0.5)
    np.testing.assert_equal(resumed.weights, whole.weights)
    monkeypatch.setitem(SETTINGS, "factor", 0.25)
    with pytest.raises(fedsim.InputError, match="code of --algorithm=<Halved> has changed"):
        train(algorithm=Halved, resume=True, total_rounds=4)


def test_an_object_whose_changes_would_go_unnoticed_trains_but_does_not_resume(train, caplog):
    lock = threading.Lock()

    def build(setup):
        with lock:
            return fedsim.FedAvg(setup)

    assert len(train(algorithm=build, total_rounds=1).results) == 2
    assert "cannot be resumed, since --algorithm uses" in caplog.text
    with pytest.raises(fedsim.InputError, match="would not notice a change"):
        train(algorithm=build, resume=True)


def test_a_model_given_as_an_object_trains_and_says_why_it_cannot_be_loaded_elsewhere(train, cli):
    def build(task):
        import keras

        layers = [keras.layers.Flatten(), keras.layers.Dense(task.num_outputs, name="head")]
        return keras.Sequential([keras.Input(task.input_shape), *layers])

    assert list(train(model=build, total_rounds=1).weights) == ["head/kernel", "head/bias"]
    assert "--model=path.py:build" in cli("validate", "e:latest", status=2)


@pytest.mark.parametrize(
    "flag, base, method",
    [("aggregator", "Aggregator", "combine"), ("attack", "Attack", "poison_change")],
)
def test_a_result_of_the_wrong_shape_is_refused(flag, base, method, train, tmp_path):
    part = type("Wrong", (getattr(fedsim, base),), {method: lambda self, given, key: given[:1]})
    with pytest.raises(fedsim.InputError, match=f"--{flag}=<Wrong> failed"):
        train(attacker_fraction=0.5, **{flag: part})
    assert not list(tmp_path.glob("e.*"))


class Pooled(fedsim.FedAvg):
    pools_examples = True


class Alone(fedsim.FedAvg):
    has_global_model = False


@pytest.mark.parametrize(
    "options, message",
    [
        ({"algorithm": Pooled, "update_clip": 1, "noise_multiplier": 1}, "--noise_multiplier does"),
        ({"algorithm": Pooled, "client_dropout_rate": 0.5}, "--client_dropout_rate does not go"),
        ({"algorithm": Alone, "finetune_epochs": 1}, "--finetune_epochs does not go"),
        ({"algorithm": Alone}, "its clients keep none of their own"),
    ],
)
def test_what_an_algorithms_attributes_rule_out_is_refused(options, message, train):
    with pytest.raises(fedsim.InputError, match=message):
        train(**options)


def test_an_objects_digest_covers_a_value_that_is_set_on_the_users_module(tmp_path):
    knobs = types.ModuleType("knobs")
    knobs.__file__ = str(tmp_path / "knobs.py")
    (tmp_path / "knobs.py").write_text("ALPHA = 1")
    digests = set()
    for value in (1, 2, 1):
        knobs.ALPHA = value
        reference = user_code.ObjectReference(lambda: knobs.ALPHA)
        digests.add(user_code.digests("model", reference)["model_digest"])
    assert len(digests) == 2


PROGRAM = """
import dataclasses, functools, numpy as np
RATE = 0.5
TABLE = np.arange(3)
UNUSED = 1
width = open  # Only an attribute of this name is used.
@dataclasses.dataclass
class Options:
    width: int = 4
    def __eq__(self, other):
        return 11
OPTIONS = Options(8)
def helper(x, power=2):
    return x**power * TABLE
helper.note = 12
class Base:
    size = 3
class Part(Base):
    def method(self):
        return [helper(x) * RATE for x in range(OPTIONS.width)] + self.method()
part = functools.partial(Part, 7)
"""


def digest_of(program):
    defined = {"__name__": "__main__"}
    exec(program, defined)
    return user_code.digests("model", user_code.ObjectReference(defined["part"]))["model_digest"]


@pytest.mark.parametrize(
    "old, new, matters",
    [
        ("UNUSED = 1", "\n\n# A comment.\nUNUSED = 2", False),
        ("RATE = 0.5", "RATE = 0.6", True),
        ("arange(3)", "arange(1, 4)", True),
        ("Options(8)", "Options(9)", True),
        ("power=2", "power=3", True),
        ("x**power", "x*power", True),
        ("return 11", "return 13", True),
        ("note = 12", "note = 13", True),
        ("width = open", "width = iter([])", False),
        ("size = 3", "size = 4", True),
        ("Part, 7", "Part, 8", True),
    ],
)
def test_an_objects_digest_covers_what_it_uses_and_no_more(old, new, matters):
    before = digest_of(PROGRAM)
    assert before != user_code.NO_DIGEST and old in PROGRAM
    assert (digest_of(PROGRAM.replace(old, new)) != before) == matters
