"""What TensorBoard's own HParams backend makes of fedsim's files."""

import pytest
from tensorboard import context
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import (
    api_pb2,
    backend_context,
    get_experiment,
    list_session_groups,
)

from fedsim.training.layout import Layout
from fedsim.training.outputs import hparams_tab, status


class Tab:
    def __init__(self, root):
        self.logdir, self.runs = str(root / "logdir"), plugin_event_multiplexer.EventMultiplexer()
        provider = data_provider.MultiplexerDataProvider(self.runs, self.logdir)
        backend = backend_context.Context(base_plugin.TBContext(data_provider=provider))
        self.arguments = context.RequestContext(), backend, ""

    def ask(self, module, request):
        self.runs.AddRunsFromDirectory(self.logdir).Reload()
        return module.Handler(*self.arguments, request).run()

    def rows(self):
        request = api_pb2.ListSessionGroupsRequest(
            allowed_statuses=api_pb2.Status.values(), slice_size=99
        )
        return {row.name: row for row in self.ask(list_session_groups, request).session_groups}

    def columns(self):
        return self.ask(get_experiment, api_pb2.GetExperimentRequest()).hparam_infos


def start(root, name, **hparams):
    (root / ".locks").mkdir(exist_ok=True)
    rows = [{"round_num": n, "eval/loss": 1 / 2**n} for n in range(3)]
    hparams_tab.start_log(Layout(root, name).logdir, hparams, rows)
    return Layout(root, name)


@pytest.mark.parametrize(
    ("ending", "column", "filtered"),
    [
        ("done", "done", api_pb2.STATUS_SUCCESS),
        ("diverged", "diverged", api_pb2.STATUS_FAILURE),
        ("pruned", "pruned", api_pb2.STATUS_FAILURE),
        ("interrupted", "started", api_pb2.STATUS_UNKNOWN),
    ],
)
def test_a_run_shows_its_ending_and_keeps_its_metrics(tmp_path, ending, column, filtered):
    layout, already_open = start(tmp_path, "e", rate=0.1), Tab(tmp_path)
    assert already_open.rows()["e"].sessions[0].status == api_pb2.STATUS_UNKNOWN
    status.record(layout, status.Status(ending))
    assert status.read(layout).status == ending
    assert Tab(tmp_path).rows()["e"].hparams["status"].string_value == column
    for tab in (Tab(tmp_path), already_open):
        row = tab.rows()["e"]
        assert row.sessions[0].status == filtered and row.hparams["rate"].number_value == 0.1
        assert {m.name.tag: m.value for m in row.metric_values}["eval/loss"] == 0.25
        assert [point.step for point in tab.runs.Tensors("e", "eval/loss")] == [0, 1, 2]


def test_columns_are_typed_and_cover_the_runs_before_and_after_a_grid(tmp_path):
    start(tmp_path, "before", model="cnn", batch=1)
    cells = [{"model": "2nn", "on": True, "batch": b, "rate": b / 100} for b in (10, 50)]
    hparams_tab.declare(tmp_path / "logdir", cells, ["eval/loss"], intervals=["rate"])
    start(tmp_path, "after", model="lstm", rate=0.7)
    columns = {info.name: info for info in Tab(tmp_path).columns()}
    assert list(columns) == ["batch", "model", "rate", "status", "on"]  # The constant is last.
    kinds = [api_pb2.DataType.Name(info.type)[10:] for info in columns.values()]
    assert kinds == ["FLOAT64", "STRING", "FLOAT64", "STRING", "BOOL"]
    assert list(columns["batch"].domain_discrete) == [1, 10, 50]
    assert list(columns["model"].domain_discrete) == ["2nn", "cnn", "lstm"]
    assert columns["rate"].domain_interval == api_pb2.Interval(min_value=0.1, max_value=0.7)
