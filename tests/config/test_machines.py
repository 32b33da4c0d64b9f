import pytest

from remotetrial.model.machine import Machine, Slurm


@pytest.fixture
def machines(read):
    return lambda written: read(f"command: x\nmachines: {written}").machines


@pytest.mark.parametrize(
    ("written", "machine"),
    [
        ("gpu1", Machine("gpu1")),
        ("me@gpu1:2222", Machine("gpu1", user="me", port=2222)),
        ("ssh://me@gpu1", Machine("gpu1", user="me")),
        ("me@corp.example@gpu1", Machine("gpu1", user="me@corp.example")),
        ("'[::1]:2222'", Machine("::1", port=2222)),
        ("'::1'", Machine("::1")),
        ("{host: 'me@a:23', port: '23'}", Machine("a", user="me", port=23)),
        ("{host: a, user: 007, password: 1.10}", Machine("a", user="007", password="1.10")),
        ("{host: a, password: '${PW}'}", Machine("a", password="${PW}")),
        ("{host: a, pythonPath: /opt/bin/python3}", Machine("a", path="/opt/bin")),
        ("{host: a, slurm: {}}", Machine("a", slurm=Slurm())),
        (
            "{host: a, slurm: {time: 2:00:00, options: --qos low}}",
            Machine("a", slurm=Slurm(time="2:00:00", options=("--qos", "low"))),
        ),
    ],
)
def test_one_machine(machines, written, machine):
    assert machines(written) == machines(f"[{written}]") == (machine,)


@pytest.mark.parametrize("written", ["[0, 1]", "0,1", "'0, 1'", "0-1", "['0', 1]", "'[0, 1]'"])
def test_gpu_indices(machines, written):
    assert machines(f"\n- host: a\n  gpuIndices: {written}")[0].gpu_indices == (0, 1)


def test_gpu_zero_alone_is_not_all_gpus(machines):
    assert machines("{host: a, gpu_indices: 0}")[0].gpu_indices == (0,)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("[]", "lists no machine"),
        ("[a, A:22]", "listed twice"),
        ("{user: me}", "has no `host`"),
        ("-oProxyCommand=x", "an SSH alias"),
        ("{host: a, user: -x}", "a login name"),
        ("a:99999", "from 1 to 65535"),
        ("me@local", "use `localhost`"),
        ("{host: me@a, user: you}", "differs from the one in `host`"),
        ("{host: a, gpu_indices: [1, 1]}", "names a GPU twice"),
        ("{host: a, gpu_indices: []}", "set `gpus: 0`"),
        ("{host: a, gpu_indices: [-1]}", "0 or more"),
        ("{host: a, slurm: }", "Write `slurm: {}`"),
        ("{host: a, slurm: {time: 2h}}", "as Slurm writes it"),
        ("{host: a, user: '${your user name}'}", "a blank left in a template"),
        ("{host: a, password: '${your password}'}", "a blank left in a template"),
        ("gone.yml", "gone.yml: No such file"),
    ],
)
def test_refusals(refusal, written, message):
    [line] = refusal(f"command: x\nmachines: {written}").splitlines()
    assert line.startswith("config.yml:2: ")
    assert message in line


@pytest.mark.parametrize("heading", ["", "machines:\n"])
def test_a_file_of_machines_has_its_own_folder(machines, tmp_path, heading):
    (tmp_path / "lab").mkdir()
    (tmp_path / "lab/m.yml").write_text(heading + "- a\n- {host: b, key_file: id}")
    assert machines("lab/m.yml") == (Machine("a"), Machine("b", key_file=str(tmp_path / "lab/id")))


def test_top_level_defaults_lie_under_each_machine(read):
    config = read("""
        command: x
        slots: 3
        use_active_gpu: true
        machines: [a, {host: b, slots: 1, use_active_gpu: false}]
    """)
    assert [(m.slots, m.use_active_gpu) for m in config.machines] == [(3, True), (1, False)]
