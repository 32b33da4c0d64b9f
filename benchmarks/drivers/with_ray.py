"""Ray tasks: a head with no CPUs here, one node over SSH, no dashboard and no usage statistics."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

from setting import commands, idle_if_asked, over_ssh, work

variables = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN_PATH": f"{work.folder}/token",
}
Path(variables["RAY_AUTH_TOKEN_PATH"]).write_text(secrets.token_hex(32))
os.environ.update(variables)
head = f"{work.near}:6379"
start = [str(Path(sys.executable).with_name("ray")), "start", "--disable-usage-stats"]
start.append("--object-store-memory=200000000")
here = ["--head", "--num-cpus=0", "--include-dashboard=false", f"--node-ip-address={work.near}"]
subprocess.run([*start, *here], check=True)
there = [f"--address={head}", f"--num-cpus={work.slots}", f"--node-ip-address={work.far}"]
over_ssh(["env", *map("=".join, variables.items()), *start, *there])

import ray  # noqa: E402 - it reads the variables, and loads while the node starts


@ray.remote
def run(argv):
    subprocess.check_call(argv)


ray.init(head, _node_ip_address=work.near, log_to_driver=False)
ray.get([run.remote(argv) for argv in commands])
idle_if_asked()
