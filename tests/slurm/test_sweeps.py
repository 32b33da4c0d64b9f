"""Sweeps through a real Slurm, reached over OpenSSH."""

import json
import re
from pathlib import Path

from tests.support.sshd import sshd
from tests.support.waiting import until

PRINT_VARIABLES = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"


def test_a_sweep_shares_few_jobs_and_gives_them_back(project, slurm, login):
    machine = login.machine(slurm={"partition": "gpu", "gpus_per_job": 2, "max_jobs": 2, "time": 5})
    project.config(
        "python3 clocked.py 4 && echo value={{x}} $SLURM_JOB_ID | tee {{output_dir}}/out.txt",
        machines=[machine],
        space={"x": list(range(12))},
        gpus=1,
        metric_pattern=r"value=(\d+)",
    )
    said = project.run().said
    assert not slurm.queue()
    rows = project.export()
    assert [(row["state"], row["value"]) for row in rows] == [("succeeded", x) for x in range(12)]
    jobs = {project.log(row["number"]).split()[1] for row in rows}
    assert {row["machine"] for row in rows} == {f"{machine.name}/{job}" for job in jobs}
    assert len(jobs) == slurm.calls("sbatch") == 2
    assert project.most_at_once() == {None: 4}
    assert re.search(r"Slurm job \d+ started on n[12]", said)
    assert "has ended" not in said
    assert not list(Path(machine.work_dir).glob("runs/*/attempts/*/*"))
