import json
from pathlib import Path

import pytest
import yaml

import fedsim.jobs
from fedsim.cli import flags
from fedsim.training.config import RunConfig

TEMPLATE = Path(fedsim.jobs.__file__).with_name("job.yaml").read_text()
GRID = ["grid", "--axis=seed=0,1", "--launcher=kubernetes", "--dry_run"]


def test_a_dry_run_prints_a_users_template_with_each_cells_command(cli, tmp_path):
    own = TEMPLATE.replace("# limits", "limits").replace("# namespace", "namespace")
    (tmp_path / "job.yaml").write_text("\ufeff---\r\n" + own.replace("\n", "\r\n"))
    name = "{{x}} $(HOME) #'"
    printed = cli(*GRID, f"--job_template={tmp_path / 'job.yaml'}", f"--experiment_name={name}")
    jobs = list(yaml.safe_load_all(printed))
    assert len({job["metadata"]["name"] for job in jobs}) == 2
    [container] = jobs[1]["spec"]["template"]["spec"]["containers"]
    assert jobs[1]["metadata"]["namespace"] == "research"
    assert container["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert container["volumeMounts"][0]["mountPath"] == str(tmp_path)
    config = flags.parse(RunConfig, container["args"][1:], "")
    assert config.experiment_name.startswith("{{x}} $$(HOME) #'")
    assert config.seed == 1 and config.resume
    assert list(tmp_path.iterdir()) == [tmp_path / "job.yaml"]


def test_a_dry_run_of_a_match_prints_a_job_for_each_leg(train, cli, tmp_path):
    train(rounds_per_model=1)
    jobs = yaml.safe_load_all(cli("match", "latest", "e:1", "--launcher=kubernetes", "--dry_run"))
    commands = [job["spec"]["template"]["spec"]["containers"][0]["args"] for job in jobs]
    assert [command[2] for command in commands] == ["--leg=1", "--leg=2"]
    assert all(set(command[-2:]) == {"e:1", "e:3"} for command in commands)
    assert not (tmp_path / "ratings.db").exists()


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "0 documents"),
        (f"{TEMPLATE}---\n{TEMPLATE}", "2 documents"),
        ("a: &a [1]\nb: [*a, *a]", "an alias"),
        ("[" * 5000, "32 levels"),
        ("#" * 70_000, "over 64 KiB"),
        ("kind: Job\n\tspec: 1", "line 2"),
        ("!!python/object/apply:os.getcwd []", "constructor"),
        (TEMPLATE.replace("kind: Job", "kind: Pod"), "is not a Job"),
        (
            TEMPLATE.replace("shared  #", "shared\n              mountPath: /else #"),
            "would be lost",
        ),
    ],
    ids=range(9),
)
def test_a_bad_template_is_refused_with_its_cause(text, message, cli, tmp_path):
    (tmp_path / "job.yaml").write_text(text)
    assert message in cli(*GRID, f"--job_template={tmp_path / 'job.yaml'}", status=2)


IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
COUNT = IGNORE | {"action": "Count"}
FAIL = {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [2, 3]}}
TEMPFAIL = {"name": "FEDSIM_TEMPFAIL", "value": "1"}


def test_a_job_ignores_disruptions_and_gives_up_only_on_bad_input_or_divergence(cli):
    spec = next(yaml.safe_load_all(cli(*GRID)))["spec"]
    assert spec["podFailurePolicy"]["rules"] == [IGNORE, FAIL]
    assert spec["template"]["spec"]["containers"][0]["env"] == [TEMPFAIL]


@pytest.mark.parametrize(
    "restart, rules, expected",
    [
        ("Never", [FAIL], [IGNORE, FAIL]),
        ("Never", None, [IGNORE]),
        ("Never", [FAIL, COUNT], [FAIL, COUNT]),
        ("OnFailure", None, None),
    ],
)
def test_a_users_template_gains_what_retrying_needs(restart, rules, expected, cli, tmp_path):
    job = yaml.safe_load(TEMPLATE)
    job["spec"]["podFailurePolicy"] = rules and {"rules": rules}
    job["spec"]["template"]["spec"]["restartPolicy"] = restart
    own = {"name": "HOME", "value": "/tmp"}
    job["spec"]["template"]["spec"]["containers"][0]["env"] = [own]
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    spec = next(yaml.safe_load_all(cli(*GRID, f"--job_template={tmp_path / 'job.yaml'}")))["spec"]
    assert spec["podFailurePolicy"] == (expected and {"rules": expected})
    assert spec["template"]["spec"]["containers"][0]["env"] == [own, TEMPFAIL]


def test_the_docs_show_the_default_template(pytestconfig):
    assert TEMPLATE in (pytestconfig.rootpath / "docs/how-to/kubernetes.md").read_text()
