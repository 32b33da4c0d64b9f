import sys

import pytest

from remotetrial.runner.gpu import prober
from remotetrial.testing.gpus import SimulatedGpus
from tests.support.needs import need
from tests.support.nvml import compile_library, nvml_environ, pynvml_source

need("linux", sys.platform == "linux", "NVML is a Linux library")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def variables(library, machine):
    return nvml_environ(library, machine)


@pytest.fixture
def without_smi(watch, variables, machine):
    def start():
        run = watch(PATH=str(machine.folder), **variables)
        assert run.nvml_requests == [0]
        run.collector.use_nvml(pynvml_source())
        run.until(lambda: run.readings)
        return run

    return start


def test_both_readers_agree(watch, without_smi, machine):
    machine.add_process(0, 2**22 + 1, "train a, b", 3000)
    machine.add_process(1, 2**22 + 2, "/usr/bin/kwin_wayland", 25)
    machine.set_used_memory(1, 500)
    machine.set_compute_mode(0, "Exclusive_Process")
    smi, nvml = watch(), without_smi()
    assert nvml.gpus == smi.until(lambda: smi.gpus)
    assert [(gpu.memory_used_mib, gpu.exclusive) for gpu in nvml.gpus] == [(3000, 1), (525, 0)]
    machine.set_compute_mode(0, "Prohibited")
    for run in (smi, nvml):
        run.first_gpu_when(lambda gpu: gpu.fault)
    assert nvml.gpus == smi.gpus


def test_an_old_driver_is_read_through_the_older_calls(without_smi, machine):
    (machine.folder / "nvml/old-driver").touch()
    machine.add_process(0, 2**22 + 1)
    assert [gpu.busy for gpu in without_smi().gpus] == ["process 4194305 (python)", None]


@pytest.mark.parametrize(
    ("name", "content", "faults"),
    [
        ("error-0", "15", ["the driver cannot reach it", None]),
        ("error-0", "16", ["it needs a reset", None]),
        ("action-0", "1", ["it needs a reset", None]),
        ("error-0", "4", [None]),
        ("mig-0", "", ["it is in MIG mode and has no instances", None]),
    ],
)
def test_one_bad_gpu_hides_no_other(without_smi, machine, name, content, faults):
    (machine.folder / "nvml" / name).write_text(content)
    run = without_smi()
    assert [gpu.fault for gpu in run.gpus] == faults
    assert run.acquire(-1).cuda_devices == [machine.uuids[1]]


def test_nvml_gives_mig_instances_their_memory(watch, variables, machine, script):
    (machine.folder / "nvml/mig-0").write_text(
        "MIG-a 1 9728 5000\nMIG-b 2 20000 9\nMIG-c 2 20000 9"
    )
    smi = script(f"""
        [ "$1" != -L ] || exec printf '%s\\n' "GPU 0: X (UUID: {machine.uuids[0]})" \
            "  MIG 1g.10gb Device 0: (UUID: MIG-a)"
        {machine.bin}/nvidia-smi "$@" | sed '1s|\\[N/A]|Enabled|'""")
    run = watch(**smi, **variables)
    run.until(lambda: run.nvml_requests)
    assert (run.gpus[0].uuid, run.gpus[0].memory_total_mib) == ("MIG-a", None)
    run.collector.use_nvml(pynvml_source())
    run.first_gpu_when(lambda gpu: gpu.memory_total_mib)
    assert [(gpu.uuid, gpu.memory_total_mib, bool(gpu.busy)) for gpu in run.gpus] == [
        ("MIG-a", 9728, True),
        ("MIG-b", 10000, False),
        ("MIG-c", 10000, False),
        (machine.uuids[1], 24576, False),
    ]
    assert run.acquire(1).cuda_devices == ["MIG-b"]


def test_nvml_takes_over_from_a_slow_program(watch, variables, machine, monkeypatch):
    monkeypatch.setattr(prober, "SLOW", 0)
    run = watch(**variables)
    run.until(lambda: machine.probes >= 3)
    assert len(run.nvml_requests) == 1
    run.collector.use_nvml(pynvml_source())
    (machine.folder / "nvml/action-0").write_text("1")
    run.first_gpu_when(lambda gpu: gpu.fault)
    probes = machine.probes
    machine.set_used_memory(0, 7)
    run.first_gpu_when(lambda gpu: gpu.memory_used_mib == 7)
    assert machine.probes == probes


@pytest.mark.parametrize("trouble", ["broken source", "other GPUs"])
def test_the_program_stays_in_use_when_nvml_is_no_good(watch, library, machine, tmp_path, trouble):
    run = watch(**nvml_environ(library, SimulatedGpus(tmp_path / "other", 1)))
    run.until(lambda: run.gpus)
    run.collector.use_nvml("def" if trouble == "broken source" else pynvml_source())
    run.until(lambda: machine.probes >= 4)
    assert len(run.readings) == 1


def test_both_failing_says_why(without_smi, machine):
    machine.fail()
    error = without_smi().readings[0]["error"]
    assert error == "nvidia-smi is not on PATH, and NVML failed: Driver Not Loaded"


def test_a_hanging_call_is_ended(without_smi, machine, monkeypatch):
    run = without_smi()
    monkeypatch.setattr(prober, "DEADLINE", 0.2)
    monkeypatch.setattr(prober, "_NVML_PAUSE", 0)
    (machine.folder / "nvml/hang").touch()
    assert "did not answer" in run.until(lambda: run.readings[-1]["error"])
    monkeypatch.setattr(prober, "DEADLINE", 30)
    (machine.folder / "nvml/hang").unlink()
    assert len(run.until(lambda: run.gpus)) == 2
