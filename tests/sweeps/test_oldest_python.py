import attrs

from tests.support.needs import python
from tests.support.sshd import hosts

SCRIPT = """
import os, sys, remotetrial
(remotetrial.output_dir() / "runner").write_text(os.readlink("/proc/%d/exe" % os.getppid()))
remotetrial.report(sys.version_info[1], final=True)
"""


def test_the_runner_works_on_python_3_8(project):
    old = python("3.8")
    project.write("train.py", SCRIPT)
    with hosts("asyncssh") as (machine,):
        machine = attrs.evolve(machine, python=old, path=old.rpartition("/")[0])
        for number, keys in enumerate([{"preload": ["json"]}, {"ranks": 2, "reuse": False}]):
            project.run_dir = project.home / str(number)
            project.config(
                "python3.8 train.py",
                machines=[machine],
                gpus=1,
                setup="export A=1",
                artifacts=["*"],
                space={"n": [1, 2, 3]},
                **keys,
            )
            assert "cold" not in project.run().said
            assert [row["value"] for row in project.export()] == [8, 8, 8]
            keeper = (project.run_dir / "trials/0/artifacts/runner").read_text()
            assert keeper.endswith("python3.8")
