"""Dask's SSHCluster: no dashboards, no nanny, and every task sent to the worker at once."""

import subprocess

import dask
from distributed import Client, SSHCluster
from setting import commands, idle_if_asked, work

dask.config.set({"distributed.scheduler.worker-saturation": "inf"})
cluster = SSHCluster(
    ["near", "gpu0"],
    connect_options={"config": [work.ssh_config]},
    scheduler_options={"host": work.near, "dashboard": False, "dashboard_address": None},
    worker_options={"host": work.far, "nthreads": work.slots, "dashboard_address": None},
    worker_class="distributed.Worker",
)
client = Client(cluster)
client.gather(client.map(subprocess.check_call, commands, pure=False))
idle_if_asked()
