import os

import pytest

from remotetrial.runner.gpu import prober
from tests.support.collecting import released


def test_no_program_and_no_driver_means_no_gpus_at_once(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(prober, "_DRIVER_FILES", [])
    run = watch(PATH=str(tmp_path))
    assert run.readings == [{"op": "gpus", "gpus": [], "error": None, "hopeless": False}]
    assert not run.nvml_requests


def test_wsl_has_the_program_outside_path(watch, machine, tmp_path, monkeypatch):
    monkeypatch.setattr(prober, "_WSL_FOLDER", str(machine.bin))
    run = watch(PATH=str(tmp_path))
    assert [gpu.uuid for gpu in run.until(lambda: run.gpus)] == machine.uuids


def test_a_reading_is_sent_again_only_when_changed_or_asked_for(watch, machine):
    run = watch()
    run.until(lambda: machine.probes >= 3)
    assert len(run.readings) == 1
    run.fresh()
    assert run.readings[0] == run.readings[1]


def test_a_failed_probe_is_unknown_and_leases_carry_on(watch, machine):
    run = watch()
    grant = run.acquire(0)
    machine.fail("Failed to initialize NVML: Driver/library version mismatch", 18)
    run.until(lambda: machine.probes >= 6)
    assert (run.gpus, run.readings[-1]["hopeless"]) == (None, False)
    assert "version mismatch" in run.readings[-1]["error"]
    assert released(grant) == {"peak_mib": None, "shared": False}
    machine.recover()
    assert len(run.until(lambda: run.gpus)) == 2


def test_a_probe_that_never_worked_becomes_hopeless_but_is_still_tried(watch, machine):
    machine.fail()
    run = watch()
    run.until(lambda: len(run.readings) == 2)
    machine.recover()
    run.until(lambda: run.gpus)
    assert [each["hopeless"] for each in run.readings] == [False, True, False]


def test_a_hanging_probe_is_ended(watch, machine, monkeypatch):
    monkeypatch.setattr(prober, "DEADLINE", 0.3)
    machine.hang()
    run = watch()
    assert "did not answer within 0.3 s" in run.until(lambda: run.readings)[0]["error"]
    run.until(lambda: machine.probes >= 2)
    machine.recover()
    assert len(run.until(lambda: run.gpus)) == 2


def test_probes_do_not_pile_up_behind_one_that_cannot_be_killed(
    watch, machine, script, monkeypatch
):
    monkeypatch.setattr(prober, "DEADLINE", 1.0)
    machine.hang()
    run = watch(**script(f'setsid {machine.bin}/nvidia-smi "$@"'))
    try:
        run.until(lambda: machine.probes and run.readings and run.readings[-1]["hopeless"])
        assert "stuck" in run.readings[-1]["error"]
        assert machine.probes == 1
    finally:
        machine.recover()
    assert len(run.until(lambda: run.gpus)) == 2


def test_endless_output_is_cut_off(watch, script):
    run = watch(**script("exec yes " + "x" * 1000))
    assert "nvidia-smi failed" in run.until(lambda: run.readings)[0]["error"]


def test_a_lost_gpu_that_fails_the_whole_call_hides_no_other(watch, machine, script, tmp_path):
    smi = f"{machine.bin}/nvidia-smi"
    run = watch(
        **script(f"""
        [ -e {tmp_path}/lost ] || exec {smi} "$@"
        case $1$2 in
        -i1) {smi} "$3" "$4" | grep {machine.uuids[1]}; exit 0 ;;
        -i2) echo No devices were found; exit 6 ;;
        esac
        echo Unable to determine the device handle for GPU 0000:02:00.0: GPU is lost.; exit 15
        """)
    )
    run.until(lambda: run.gpus)
    (tmp_path / "lost").touch()
    run.first_gpu_when(lambda gpu: gpu.fault == "the driver cannot reach it")
    assert [gpu.uuid for gpu in run.gpus] == machine.uuids
    assert run.acquire(1).cuda_devices == [machine.uuids[1]]


def test_closing_ends_and_reaps_a_probe(watch, script, tmp_path):
    run = watch(**script(f"echo $PPID >{tmp_path}/pid; exec sleep 60"))
    pid = run.until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    run.collector.close()
    run.until(lambda: not os.path.exists(f"/proc/{int(pid)}"), timeout=30)
    assert not run.readings


@pytest.mark.parametrize("pace", ["running", "idle"])
def test_probes_rest_until_a_trial_waits(watch, machine, pace):
    run, other = watch(), watch("other")
    run.collector.pace(pace)
    other.until(lambda: other.gpus)
    run.until(lambda: run.gpus)
    machine.set_used_memory(0, 5)
    other.first_gpu_when(lambda gpu: gpu.memory_used_mib == 5)
    assert run.fresh()[0].memory_used_mib == 0
    run.collector.pace("waiting")
    run.first_gpu_when(lambda gpu: gpu.memory_used_mib == 5)
