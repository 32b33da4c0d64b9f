"""A runner's message that makes no sense costs its link, and nothing else."""

import pytest

from tests.faults.lab import ends, grid, hook, results, says

SPOILER = """
from remotetrial.remote.link import Link

read, times = Link._read, [{times}]

async def spoilt(link):
    frames = await read(link)
    for message, _ in frames:
        if message["op"] == {op!r} and times[0] and link.hello["work_dir"] == {work_dir!r}:
            times[0] -= 1
            {change}
    return frames

Link._read = spoilt
"""


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("began", "message['op'] = 'unheard-of'"),
        ("ended", "del message['outcome']['ended']"),
        ("ended", "message['outcome']['code'] = 'zero'"),
        ("ended", "message['op'] = 'returned'"),
        ("gpus", "message['gpus'] = [{}]"),
        ("reply", "message['id'] = -1"),
        ("reply", "message['value'] = 'odd'"),
    ],
)
def test_one_bad_message_loses_no_trial_and_runs_none_twice(project, box, op, change):
    one = box(gpus=1)
    command = 'echo {{x}} >> "$BOARD/ran"; echo v={{x}}'
    project.config(command, machines=[one.machine], space=grid(2), metric_pattern="v={{v}}")
    hook(project, SPOILER.format(times=1, op=op, change=change, work_dir=str(one.work_dir)))
    said = project.run().said
    assert "message could not be handled" in said and "Traceback" not in said
    assert [(row.value, row.attempts) for row in results(project)] == [(0, 1), (1, 1)]
    assert sorted((project.board / "ran").read_text().split()) == ["0", "1"]


def test_a_machine_that_never_makes_sense_is_left_out(project, box):
    bad, good = box(gpus=0), box(gpus=0)
    command = 'until [ -e "$BOARD/open" ]; do sleep 0.05; done'
    project.config(command, machines=[bad.machine, good.machine], space=grid(2), gpus=0)
    hook(
        project,
        SPOILER.format(
            times=99,
            op="reply",
            change="message.clear(); message['op'] = '?'",
            work_dir=str(bad.work_dir),
        ),
    )
    run = project.start()
    says(run, "It is left out.")
    project.open_gate()
    ends(run)
    assert {(row.state, row.machine) for row in results(project)} == {
        ("succeeded", good.machine.name)
    }
