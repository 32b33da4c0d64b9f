"""`gpu_memory: auto`, by its rules and in whole runs on a simulated 24 GB GPU."""

import pytest

from remotetrial.engine.packing import Packer
from remotetrial.scheduler import Request
from tests.support.loads import occupy
from tests.support.sshd import gpus_of, hosts

CARD = 24576
# It ends once a probe that began after it took its memory has ended.
PROBED = "n=$(wc -c <{0}/probes); until [ $(wc -c <{0}/probes) -gt $((n + 1)) ]; do sleep 0.1; done"


def taught(*trials, load=10):
    packer = Packer(Request(gpus=1))
    for parameters, peak in trials:
        packer.learn(parameters, peak, load, CARD)
    return packer


@pytest.mark.parametrize(
    ("peak", "load", "count"),
    [(4096, 15, 5), (4096, 40, 2), (4096, 90, 1), (23000, 5, 1), (100, None, 16)],
)
def test_memory_and_load_both_bound_the_count(peak, load, count):
    assert taught(({}, peak), load=load).count == count


def test_a_point_that_may_be_larger_gets_more_room():
    packer = taught(({"batch": 16, "net": "a"}, 2000), ({"batch": 32, "net": "a"}, 3000))
    assert packer.request_for({"batch": 8, "net": "a"}) == packer.request
    assert packer.request_for({"batch": 128, "net": "a"}).gpu_memory > 9000
    assert packer.request_for({"batch": 1024, "net": "a"}).alone
    assert packer.request_for({"batch": 16, "net": "b"}).alone


def test_a_parameter_that_made_no_difference_gets_none():
    packer = taught(*(({"seed": n, "name": str(n)}, 3000) for n in range(3)))
    assert packer.request_for({"seed": 99, "name": "new"}) == packer.request


def run(project, sizes, load):
    with hosts("sshd", gpus=1) as machines:
        folder = gpus_of(machines[0]).folder
        use = occupy(folder, "$(cat size{{x}})", load)
        for number, size in enumerate(sizes):
            project.write(f"size{number}", str(size))
        start, end = (
            f"python -c 'import clocked; clocked.note(\"{n}\")'" for n in ("start", "end")
        )
        command = "; ".join([use, start, PROBED.format(folder), end])
        space = [{"x": number} for number in range(len(sizes))]
        project.config(command, machines=machines, space=space, gpu_memory="auto")
        return project.run().said


def test_it_starts_alone_and_then_fills_the_gpu_to_its_load(project):
    said = run(project, [4096] * 6, 30)
    assert [note["what"] for note in project.clock()[:2]] == ["start", "end"]
    assert project.most_at_once() == {None: 3}
    assert "30 % of a GPU's time, so such a GPU takes 3 at once" in said


def test_a_trial_that_outgrows_the_estimate_runs_again_alone(project):
    said = run(project, [4096, 4096, 4096, 4096, 22000], 10)
    assert "out of memory on a shared GPU" in said and "takes 1 at once" in said
    assert {row["state"] for row in project.export()} == {"succeeded"}
