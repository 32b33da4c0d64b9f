"""Output captured on real machines, replayed by an nvidia-smi that picks the asked columns."""

import json
import shlex
import sys
from xml.etree import ElementTree

import pytest

from remotetrial.runner.keeper.crashes import ran_out_of_memory
from tests.support.needs import outside_data

DATA = outside_data("gpu")
UUID = "GPU-00000000-0000-0000-0000-000000000000"
REPLAY = """
import json, sys
machine = json.load(open(sys.argv[1]))
option, _, fields = sys.argv[2].partition("=")
if option == "-L":
    sys.exit(print(machine["list"]))
for row in machine[option]:
    for field in fields.split(","):
        if field not in row:
            print(f'Field "{field}" is not a valid field to query.')
            sys.exit(2)
    print(", ".join(row[field] for field in fields.split(",")))
print(machine["warning"], end="")
sys.exit(14 if machine["warning"] else 0)
"""
# For the captures that hold only some columns.
OTHER_COLUMNS = {
    "index": "0",
    "uuid": UUID,
    "name": "GPU",
    "compute_mode": "Default",
    "display_active": "Disabled",
}


def text(name):
    return (DATA / name).read_text()


def table(name, header=None):
    lines = text(name).splitlines()
    names = [each.split(" [")[0] for each in (header or lines.pop(0)).split(", ")]
    return [dict(zip(names, line.split(", "), strict=True)) for line in lines]


@pytest.fixture
def replay(watch, script, tmp_path):
    def without_units(row):
        return {key: cell.removesuffix(" MiB").removesuffix(" %") for key, cell in row.items()}

    def read(gpus, apps=(), listing="", warning=""):
        machine = {
            "--query-gpu": [without_units(OTHER_COLUMNS | row) for row in gpus],
            "--query-compute-apps": [
                without_units(row | {"used_memory": row["used_gpu_memory"]}) for row in apps
            ],
            "list": listing,
            "warning": warning,
        }
        (tmp_path / "machine.json").write_text(json.dumps(machine))
        command = shlex.join([sys.executable, "-ISc", REPLAY, str(tmp_path / "machine.json")])
        run = watch(**script(f'exec {command} "$@"'))
        return run.until(lambda: run.gpus)

    return read


@pytest.mark.parametrize(
    ("name", "apps", "model", "numbers", "busy"),
    [
        ("h100_590_load", "h100_590_idle", "H100 80GB HBM3", (81559, 19818, 100), True),
        ("l40s_595_idle", None, "L40S", (46068, 0, 100), False),
        ("rtx2080s_465", None, "GeForce RTX 2080 SUPER", (7979, 344, 0), False),
        ("gb10_580_idle.columns", None, "GB10", (None, None, 0), False),
        ("a100-mig-container_535", None, "A100-SXM4-80GB", (None, None, None), False),
        (
            "rtx2080s-windows_610_idle",
            "rtx2080s-windows_591_idle",
            "GeForce RTX 2080 SUPER",
            (8192, 797, 0),
            False,
        ),
        (
            "rtx4080s-desktop_595_idle",
            "rtx4080s-desktop_595_idle",
            "GeForce RTX 4080 SUPER",
            (16376, 596, 0),
            False,
        ),
    ],
)
def test_gpus(replay, name, apps, model, numbers, busy):
    processes = table(f"apps_{apps}.csv") if apps else []
    [gpu] = replay(table(f"gpu_{name}.csv"), processes)
    assert (gpu.name, gpu.fault, gpu.busy is not None) == (f"NVIDIA {model}", None, busy)
    assert (gpu.memory_total_mib, gpu.memory_used_mib, gpu.utilization) == numbers
    assert [each.kind for each in gpu.processes] == ["desktop"] * len(processes)


def test_the_older_spelling_of_unknown(replay):
    header = "memory.total, free, memory.used, heat, utilization.gpu, load, traffic"
    [gpu] = replay(table("gpu_not-supported_old.csv", header))
    assert (gpu.memory_total_mib, gpu.memory_used_mib, gpu.utilization) == (2004, 0, None)


def test_mig_instances_are_the_devices(replay):
    apps = table("apps_h200-mig_590_load.csv")
    gpus = replay(table("gpu_h200-mig_590_load.csv"), apps, text("list_h200-mig_590.txt"))
    assert [(gpu.index, gpu.mig, gpu.uuid[:12]) for gpu in gpus] == [
        (0, True, f"MIG-0000000{n}") for n in range(5)
    ]
    assert gpus[0].name == "NVIDIA H200 MIG 1c.3g.71gb"
    assert gpus[0].busy.endswith("process 12267 (gpu_burn) and 2 more")


@pytest.mark.parametrize(
    ("name", "mode"), [("list_h100-mig.txt", "Enabled"), ("list_2gpu_535.txt", "Disabled")]
)
def test_listed_devices_keep_their_parents(replay, name, mode):
    [template] = table("gpu_h100_590_load.csv")
    rows, expected = [], []
    for line in text(name).splitlines():
        uuid = line.split()[-1].rstrip(")")
        if line.startswith("GPU"):
            rows.append(
                template | {"index": str(len(rows)), "uuid": uuid, "mig.mode.current": mode}
            )
        if line.startswith("GPU") == (mode == "Disabled"):
            expected.append((len(rows) - 1, uuid))
    assert [(gpu.index, gpu.uuid) for gpu in replay(rows, listing=text(name))] == expected


@pytest.mark.parametrize(("name", "busy"), [("gtx1660ti_418", False), ("t4_515", True)])
def test_the_machines_captured_as_xml(replay, name, busy):
    xml = ElementTree.fromstring(text(f"xml_{name}.xml")).find("gpu")
    row = {
        "memory.total": xml.findtext("fb_memory_usage/total"),
        "memory.used": xml.findtext("fb_memory_usage/used"),
        "utilization.gpu": xml.findtext("utilization/gpu_util"),
    }
    apps = [
        {"gpu_uuid": UUID, "used_gpu_memory": each.findtext("used_memory")}
        | {key: each.findtext(key) for key in ("pid", "process_name")}
        for each in xml.iter("process_info")
    ]
    [gpu] = replay([row], apps)
    assert [each.kind for each in gpu.processes] == (["desktop", "outsider"] if busy else [])
    assert (gpu.busy is not None) == busy


def test_a_warning_with_exit_status_14_spoils_nothing(replay):
    [gpu] = replay(table("gpu_l40s_595_idle.csv"), warning=text("err_inforom.txt"))
    assert (gpu.name, gpu.fault) == ("NVIDIA L40S", None)


@pytest.mark.parametrize(
    ("name", "status"),
    [("gpu-lost", 15), ("handle-unknown", 255), ("no-driver", 9), ("version-mismatch", 18)],
)
def test_errors_are_passed_on(watch, script, name, status):
    run = watch(**script(f"cat {DATA}/err_{name}.txt; exit {status}"))
    [reading] = run.until(lambda: run.readings[:1])
    said = " ".join(text(f"err_{name}.txt").split())
    assert reading["gpus"] is None
    assert reading["error"] == f"nvidia-smi failed (exit status {status}): {said}"


@pytest.mark.parametrize("path", sorted(DATA.iterdir()), ids=lambda path: path.name)
def test_only_the_out_of_memory_captures_count_as_such(path):
    assert ran_out_of_memory(path.read_bytes()) == path.name.startswith("oom_")
