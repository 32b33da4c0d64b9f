"""The parser on made-up output. The wording of each oddity is that of real drivers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.runner.gpu.devices import ProbeError
from remotetrial.runner.gpu.owners import Owners
from remotetrial.runner.gpu.smi import Smi
from remotetrial.runner.gpu.visibility import indices_mislead, within_preset

LOST = "Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error"


def row(index, uuid=None, load="0", mode="Default", mig="[N/A]", action="None"):
    uuid = uuid or f"GPU-{index}"
    return f"{index}, {uuid}, 100, 7, {load}, {mode}, Disabled, {mig}, {action}, Model, rev. 2"


def output(*rows, status=0, details=()):
    return "\n".join([*rows, "", f"remotetrial-status {status}", *details]).encode()


def test_the_command_is_one_line():
    assert "\n" not in Smi().command()


def test_names_may_hold_commas():
    [gpu] = Smi().parse(output(row(0), details=["GPU-0, 12, [N/A], train a, b, c"]))
    assert (gpu.name, gpu.processes) == ("Model, rev. 2", [(12, "train a, b, c", None)])


def test_a_lost_gpu_among_the_rows_leaves_the_others():
    gpus = Smi().parse(output(row(0), LOST, row(2)))
    assert [(gpu.index, gpu.fault) for gpu in gpus] == [(0, None), (1, "lost"), (2, None)]


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        ({"load": "[GPU requires reset]"}, "reset"),
        ({"action": "Reset"}, "reset"),
        ({"action": "Drain and Reset"}, "reset"),
        ({"action": "Reboot"}, "reset"),
        ({"mode": "Prohibited"}, "prohibited"),
        ({"uuid": "[Unknown Error]"}, "lost"),
        ({"uuid": "[N/A]"}, None),
        ({"load": "[Unknown Error]"}, None),
        ({"action": "Drain P2P"}, None),
    ],
)
def test_faults(cells, fault):
    [gpu] = Smi().parse(output(row(0, **cells)))
    assert gpu.fault == fault


def test_mig_mode_without_instances_runs_nothing():
    smi = Smi()
    assert smi.parse(output(row(0, mig="Enabled"))) is None
    assert [gpu.fault for gpu in smi.parse(output(row(0, mig="Enabled")))] == ["unsliced"]


cells = st.text(max_size=4) | st.sampled_from(
    ["0", "1", "1 MiB", "²", "9" * 5000, "GPU-0", "[N/A]", "Enabled", "Prohibited", "Reset"]
)
lines = st.one_of(
    st.lists(cells, min_size=4, max_size=11).map(", ".join),
    st.builds(row, cells, cells, cells, cells, cells, cells),
    st.builds("GPU-0, {}, {}, {}".format, cells, cells, cells),
    st.sampled_from([LOST, row(0), row(0, mig="Enabled"), "remotetrial-status 2"]),
    st.sampled_from(["GPU 0: X (UUID: GPU-0)", "  MIG 1g.5gb Device 0: (UUID: MIG-0)"]),
)


@given(st.binary() | st.lists(lines).map(lambda each: "\n".join(each).encode()), st.text())
def test_any_output_ends_in_a_reading_or_a_probe_error(data, preset):
    smi = Smi()
    try:
        answers = [smi.parse(data) for _ in range(5)]
    except ProbeError as error:
        assert 0 < len(str(error)) < 400
        return
    devices = answers[-1]
    assert len({device.uuid for device in devices}) == len(devices) > 0
    assert set(within_preset(devices, preset)) <= set(devices)
    assert indices_mislead(devices) or [each.index for each in devices] == [*range(len(devices))]
    owners = Owners()
    owners.see_devices(devices)
    reading = [usage.describe([], 0, None) for usage in owners.usages.values()]
    assert json.loads(json.dumps(reading)) == reading
