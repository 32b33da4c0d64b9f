"""A trial of several processes and machines is one trial."""

import json
import os
import socket

import pytest

from remotetrial.testing import simulated_hosts
from tests.distributed.networks import ADDRESSES, two_networks
from tests.support.relay import Relay
from tests.support.sweeps import Project, processes_with
from tests.support.waiting import until

PRINT_VARIABLES = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"
FOUR_RANKS = {"nodes": 2, "ranks": 2, "gpus": 2}


def variables(project, ranks, trial=0):
    names = ["stdout", *(f"stdout.rank{rank}" for rank in range(1, ranks))]
    return [json.loads(project.log(trial, name).splitlines()[0]) for name in names]


@pytest.mark.parametrize(
    ("gpu_bind", "seen"),
    [("all", ["0,1"] * 4), ("per-task", ["0", "1"] * 2), ("off", [None] * 4)],
)
def test_each_rank_knows_its_place(project, pair, gpu_bind, seen):
    command = f'{PRINT_VARIABLES}; echo "value=1$RANK"'
    project.config(
        command, machines=pair, gpu_bind=gpu_bind, metric_pattern=r"value=(\d+)", **FOUR_RANKS
    )
    project.run()
    ranks = variables(project, 4)
    assert [each.get("CUDA_VISIBLE_DEVICES") for each in ranks] == seen
    names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"
    assert ["".join(each[name] for name in names) for each in ranks] == [
        "0042",
        "1142",
        "2042",
        "3142",
    ]
    assert ranks[0]["HOME"] == ranks[1]["HOME"] != ranks[2]["HOME"] == ranks[3]["HOME"]
    assert len({(each["MASTER_ADDR"], each["MASTER_PORT"]) for each in ranks}) == 1
    socket.create_server(("127.0.0.1", int(ranks[0]["MASTER_PORT"]))).close()
    [row] = project.export()
    assert (row["value"], len(row["intermediate"])) == (10, 1)


def test_the_first_failure_stops_the_others_and_a_retry_is_whole(project, pair):
    project.write(
        "train.py",
        """
        import os, signal, sys, time
        import clocked

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
        with open(os.environ["BOARD"] + "/ids", "a") as file:
            print(os.environ["REMOTETRIAL_SIGNAL_ID"], file=file)
        clocked.note("start")
        if os.environ["RANK"] == "3":
            clocked.wait(lambda: clocked.count("start") % 4 == 0)
            print("the cause", file=sys.stderr)
            sys.exit(5)
        time.sleep(170)
        """,
    )
    project.config("python3 train.py", machines=pair, retries=1, **FOUR_RANKS)
    project.run(expect=1)
    [row] = project.export()
    assert (row["exit_code"], row["attempts"]) == (5, 2)
    assert row["reason"] == f"rank 3 on {pair[1].name}: exit status 5: the cause"
    ids = (project.board / "ids").read_text().split()
    assert ids == ids[:1] * 4 + ids[-1:] * 4
    assert ids[0] != ids[-1]
    assert not processes_with(ids[-1])


def test_the_signal_folder_outlives_a_machine_that_finishes_first(project, pair, tmp_path):
    project.write(
        "train.sh",
        """
        if [ "$RANK" = 0 ]; then echo early > "$REMOTETRIAL_SIGNAL_DIR/note"; exit; fi
        python3 clocked.py gate && cat "$REMOTETRIAL_SIGNAL_DIR/note"
        """,
    )
    project.config("sh train.sh", machines=pair, nodes=2)
    run = project.start()
    states = "shared/runs/*/attempts/*/*.state"
    until(lambda: any("outcome" in path.read_text() for path in tmp_path.glob(states)))
    project.open_gate()
    assert run.wait(60) == 0, run.said()
    assert project.log(0, "stdout.rank1") == "early\n"
    assert not list(tmp_path.glob("shared/runs/*/signals/*"))


def test_of_two_artifacts_with_one_name_rank_0s_stays(project):
    command = "[ $RANK = 0 ] || python3 clocked.py gate; "
    command += "cd {{output_dir}}; echo $RANK | tee both only$RANK"
    with simulated_hosts(2) as machines:
        project.config(command, machines=machines, nodes=2, artifacts=["*"])
        run, artifacts = project.start(), project.run_dir / "trials/0/artifacts"
        until((artifacts / "only0").exists)
        project.open_gate()
        assert run.wait(60) == 0, run.said()
    assert (artifacts / "only1").exists()
    assert (artifacts / "both").read_text() == "0\n"


def test_resume_adopts_all_ranks_and_stop_ends_them_all(project, pair):
    project.config("python3 clocked.py gate", machines=pair, space={"x": [0, 1]}, **FOUR_RANKS)
    run = project.start()
    until(lambda: len(project.clock("start")) == 4)
    run.kill()
    run.wait()
    project.start("resume", project.run_dir)
    project.open_gate(0)
    until(lambda: len(project.clock("start")) == 8)
    project.call("stop", project.run_dir)
    assert [(row["state"], row["attempts"]) for row in project.export()] == [
        ("succeeded", 1),
        ("waiting", 1),
    ]
    assert not any(os.path.exists(f"/proc/{note['pid']}") for note in project.clock("start"))


def test_a_lost_machine_costs_the_whole_attempt_and_no_retry(project, pair):
    with Relay(pair[1].port) as relay:
        machines = [pair[0], relay.before(pair[1])]
        project.config("python3 clocked.py gate", machines=machines, nodes=2, lost_after="2s")
        run = project.start()
        until(lambda: len(project.clock("start")) == 2)
        relay.refuse()
        relay.cut()
        until(lambda: "runs again" in run.said())
        relay.accept()
        until(lambda: len(project.clock("start")) == 4)
        project.open_gate()
        assert run.wait(60) == 0, run.said()
    assert [note["attempt"] for note in project.clock("end")] == [2, 2]


def test_runs_that_want_the_same_machines_all_finish(project, pair, tmp_path):
    """Two take whole machines, in opposite orders. An endless third takes single GPUs."""
    others = [Project(tmp_path / name) for name in ("wide", "small")]
    wide, small = others
    try:
        small.config(
            "python3 clocked.py 0",
            machines=pair,
            gpus=1,
            space={"x": {"uniform": [0, 1]}},
            search="random",
            duration="170s",
        )
        stream = small.start()
        until(lambda: small.clock("end"))
        for each, machines in ((project, pair), (wide, pair[::-1])):
            keys = {"nodes": 2, "gpus": 2, "space": {"x": [0, 1, 2]}}
            each.config("python3 clocked.py 0", machines=machines, **keys)
        runs = [project.start(), wide.start()]
        assert [run.wait(120) for run in runs] == [0, 0]
        assert stream.poll() is None
    finally:
        for each in others:
            each.close()
    in_use = set()
    for note in sorted(project.clock() + wide.clock() + small.clock(), key=lambda note: note["at"]):
        gpus = {(note["home"], gpu) for gpu in note["gpus"].split(",")}
        assert note["what"] == "end" or not gpus & in_use
        in_use ^= gpus


def test_the_master_address_is_one_that_the_others_reach(project, pair, tmp_path):
    with two_networks() as networks:
        machines = [each.hold(one, tmp_path) for each, one in zip(networks, pair, strict=True)]
        project.config(PRINT_VARIABLES, machines=machines, nodes=2)
        project.run()
        assert {each["MASTER_ADDR"] for each in variables(project, 2)} == {ADDRESSES[0]}

        networks[1].ip("link set cable down")
        said = project.call("run", "config.yml", expect=1).said
        assert f"{pair[1].name} cannot reach {pair[0].name} on port" in said
