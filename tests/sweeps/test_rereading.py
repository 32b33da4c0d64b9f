"""`resume --set` of the keys that say how values are read: nobody trains twice for a typo."""

import shutil
import signal

import pytest

from tests.support.sshd import hosts
from tests.support.waiting import until

TRAIN = """
python3 clocked.py $2
echo "loss=1$1 acc=2$1"; echo "loss=3$1 acc=4$1"
printf 'f1\\n5%s\\n' $1 > "$REMOTETRIAL_OUTPUT_DIR/m.csv"
"""
KEYS = {"space": {"x": [1, 2]}, "goal": "minimize"}
BOTH = "loss={{loss}} acc={{acc}}"


def results(project):
    return [(row["value"], row["warnings"]) for row in project.export()]


def test_each_key_gives_new_values_and_no_new_training(project):
    project.write("t.sh", TRAIN)
    with hosts("sshd") as machines:
        project.config("sh t.sh {{x}}", machines=machines, metric_pattern="los={{loss}}", **KEYS)
        assert "no line of its output gave a number" in project.run().stdout
        for changes, first in [
            ([f"metric_pattern={BOTH}", "metric=loss"], 31),
            (["summary=best"], 11),
            (["metric=acc"], 21),
            (["metric_file=*.csv", "metric=f1"], 51),
            (['metric_pattern=["acc={{f1}}", "no={{no}}"]', "metric_file=null"], 21),
        ]:
            ran = project.call("resume", *(f"--set={each}" for each in changes))
            assert f"Best: trial 0, value {first}" in ran.stdout
            assert results(project) == [(first, []), (first + 1, [])]
    assert [each["value"] for each in project.export()[0]["intermediate"]] == [21, 41]
    assert len(project.clock("start")) == 2


def test_a_simulated_run_is_read_again(project):
    project.write("t.sh", TRAIN)
    project.config("sh t.sh {{x}}", metric_file="typo.csv", **KEYS)
    project.run("--simulate")
    project.call("resume", "--set", "metric_file=m.csv")
    assert results(project) == [(51, []), (52, [])]


def test_trials_that_still_run_are_read_in_the_new_way(project):
    project.write("t.sh", TRAIN)
    project.config("sh t.sh {{x}} gate", metric_pattern="acc={{x}}", slots=2, **KEYS)
    process = project.start()
    until(lambda: len(project.clock("start")) == 2)
    process.send_signal(signal.SIGKILL)
    process.wait()
    process = project.start("resume", project.run_dir, "--set", "metric_pattern=loss={{x}}")
    until(lambda: "kept in" in process.said())
    project.open_gate()
    assert process.wait(60) == 0
    assert results(project) == [(31, []), (32, [])] and len(project.clock("start")) == 2


@pytest.mark.parametrize("artifacts", [["m.csv"], None])
def test_without_the_machines_files_artifacts_serve_or_nothing_changes(project, artifacts):
    project.write("t.sh", TRAIN)
    project.config("sh t.sh {{x}}", metric_pattern="acc={{x}}", artifacts=artifacts, **KEYS)
    project.run()
    shutil.rmtree(project.home / ".cache/remotetrial")
    ran = project.call("resume", "--set", "metric_file=m.csv", expect=0 if artifacts else 2)
    assert artifacts or "their values would be lost" in ran.stderr
    assert [value for value, _ in results(project)] == ([51, 52] if artifacts else [41, 42])


def test_a_warning_about_reading_goes_with_its_cause_and_others_stay(project):
    project.config("python3 -c 'exit(3)'; echo n=1,234 acc=5", metric_pattern="n={{x}}")
    project.run()
    assert len(results(project)[0][1]) == 2
    project.call("resume", "--set", "metric_pattern=acc={{x}}")
    [(value, [warning])] = results(project)
    assert value == 5 and "exited with status 3" in warning
