"""A trial's environment: the login's, then `setup`'s, the config's, and ours last."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..gpu.visibility import gpu_variables
from ..rendezvous import gloo_variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Launch, Plan

LARGEST_PARAMS = 100_000  # Linux refuses a variable over 128 KiB


def shared(plan: Plan) -> dict[str, str]:
    """What all trials of a plan have in common."""
    variables = dict(plan["variables"])
    for name, value in plan["env"].items():
        if plan["extended"].get(name) != value:  # else `setup` has built on it
            variables[name] = value
    path = variables.get("PATH", os.defpath)
    if plan["path"] and not path.startswith(plan["path"] + ":"):
        variables["PATH"] = f"{plan['path']}:{path}"
    variables["PYTHONPATH"] = ":".join(filter(None, [plan["library"], variables.get("PYTHONPATH")]))
    variables.setdefault("PYTHONUNBUFFERED", "1")
    variables["REMOTETRIAL_RUN_ID"] = plan["run"]
    for inherited in ("REMOTETRIAL_PARAMS", "REMOTETRIAL_PARAMS_FILE"):
        variables.pop(inherited, None)
    return variables


def for_rank(plan: Plan, order: Launch, cwd: str, spare: str, local: int) -> dict[str, str]:
    """`local` is the rank's number on this machine. `spare` is as in `Output`."""
    ranks, nodes, node = plan["ranks"], plan["nodes"], order["node"]
    rank = node * ranks + local
    attempt, common, master = order["files"], plan["variables"], order["master"]
    common = {**common, **order["env"]} if "env" in order else common
    trial, _, number = order["key"].partition(".")
    variables = {
        **common,
        "PWD": cwd,
        "REMOTETRIAL_TRIAL_ID": "0" if plan.get("is_job") else trial,
        "REMOTETRIAL_ATTEMPT": number,
        "REMOTETRIAL_METRICS": os.devnull if rank else attempt + ".metrics",
        "REMOTETRIAL_SPARE": "" if rank else spare,
        "REMOTETRIAL_OUTPUT_DIR": order["output"],
        "REMOTETRIAL_SIGNAL_ID": order["signal"],
        "REMOTETRIAL_SIGNAL_DIR": order["signal_dir"],
    }
    if len(order["params"]) <= LARGEST_PARAMS:
        variables["REMOTETRIAL_PARAMS"] = order["params"]
    else:
        variables["REMOTETRIAL_PARAMS_FILE"] = attempt + ".params"
    if plan["unread"]:
        variables["REMOTETRIAL_NOTE_PARAMS"] = "1"
    if plan["function"]:
        variables["REMOTETRIAL_OBJECTS"] = plan["objects"]
        variables["REMOTETRIAL_RESULT"] = os.devnull if rank else attempt + ".result"
        variables["REMOTETRIAL_ANSWERS"] = attempt + ".answer"
        variables["REMOTETRIAL_KEEPER"] = str(os.getpid())
    if plan.get("image"):  # tells the probe whose process this is
        variables["REMOTETRIAL_KEEPER"] = str(os.getpid())
    if plan["gpu_bind"] != "off":
        cuda, nvidia = order["cuda"], order["nvidia"]
        if (image := plan.get("image")) and image["engine"] != "apptainer":
            cuda = order.get("uuids", [])  # these engines number a container's GPUs anew
        if plan["gpu_bind"] == "per-task":
            cuda, nvidia = share(cuda, local, ranks), share(nvidia, local, ranks)
        variables.update(gpu_variables(cuda, nvidia, sharing=order["sharing"], present=common))
    if master and ranks * nodes > 1:
        address, port = master
        numbers = {
            "RANK": rank,
            "LOCAL_RANK": local,
            "WORLD_SIZE": ranks * nodes,
            "LOCAL_WORLD_SIZE": ranks,
            "MASTER_ADDR": address,
            "MASTER_PORT": port,
            # torchrun takes the defaults of its options from these.
            "PET_NNODES": nodes,
            "PET_NODE_RANK": node,
            "PET_MASTER_ADDR": address,
            "PET_MASTER_PORT": port,
        }
        variables.update({name: str(value) for name, value in numbers.items()})
        variables = {**gloo_variables(address), **variables}
    elif master:  # torchrun before 2.9 would take one fixed port
        variables["PET_MASTER_PORT"] = str(master[1])
    if plan["compat"]:
        variables.update(nni_variables(variables, cwd, plan["local"]))
    return variables


def share(devices: list[str], rank: int, ranks: int) -> list[str]:
    """An even part of the devices. With more ranks than devices, neighbours have the same one."""
    first = rank * len(devices) // ranks
    return devices[first : max(first + 1, (rank + 1) * len(devices) // ranks)]


def nni_variables(environ: Mapping[str, str], code_dir: str, local: bool) -> dict[str, str]:
    """NNI's variables for the trial whose own are in `environ`."""
    run, number = environ["REMOTETRIAL_RUN_ID"], environ["REMOTETRIAL_TRIAL_ID"]
    return {
        "NNI_PLATFORM": "local" if local else "remote",
        "NNI_EXP_ID": run,
        "NNI_TRIAL_JOB_ID": f"{run}-{number}",  # as nni.get_trial_id() gives it
        "NNI_TRIAL_SEQ_ID": number,
        "NNI_OUTPUT_DIR": environ["REMOTETRIAL_OUTPUT_DIR"],
        "NNI_SYS_DIR": environ["REMOTETRIAL_OUTPUT_DIR"],
        "NNI_CODE_DIR": code_dir,
    }
