"""HyperQueue through its Python package: one job, whose tasks write no output files.

The package has no `hq` program. The worker is a second `LocalCluster` that is pointed at the
first one's server, so its start and its memory include Python and an unused server.
"""

import json
import signal
import sys
from pathlib import Path

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig
from setting import commands, idle_if_asked, over_ssh, work

ACCESS = "hq-current/access.json"
server, worker = Path(work.folder, "server"), Path(work.folder, "worker")

if sys.argv[2:] == ["worker"]:
    cluster = LocalCluster(str(worker))
    access = json.loads((server / ACCESS).read_text())
    for side in ("client", "worker"):
        access[side]["host"] = work.near
    (worker / ACCESS).unlink()
    (worker / ACCESS).write_text(json.dumps(access))
    cluster.start_worker(WorkerConfig(cores=work.slots))
    signal.pause()

cluster = LocalCluster(str(server))
over_ssh([sys.executable, *sys.argv, "worker"])
job = Job()
for argv in commands:
    job.program(argv, cwd=work.folder, stdout=None, stderr=None)
client = cluster.client()
client.wait_for_jobs([client.submit(job)])
idle_if_asked()
