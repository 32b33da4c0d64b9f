import attrs
import pytest

from remotetrial.model.machine import Machine

V2 = """
searchSpace: {lr: {_type: uniform, _value: [0, 1]}}
trialCommand: nvidia-smi && python3 mnist.py
trialGpuNumber: 1
trialConcurrency: 4
maxTrialNumber: 20
maxExperimentDuration: 1h
tuner: {name: TPE, classArgs: {optimize_mode: maximize}}
trainingService:
  platform: remote
  reuseMode: false
  machineList:
    - {host: gpu1, user: me, sshKeyFile: /key, sshPassphrase: 1234, port: 8145,
       pythonPath: /env/bin, useActiveGpu: true, maxTrialNumberPerGpu: 8, gpuIndices: '0,1'}
"""
V1 = """
trainingServicePlatform: remote
searchSpacePath: space.json
trial: {command: nvidia-smi && python3 mnist.py, codeDir: ., gpuNum: 1}
trialConcurrency: 4
maxTrialNum: 20
maxExecDuration: 1h
useAnnotation: false
tuner: {builtinTunerName: TPE, classArgs: {optimize_mode: maximize}}
remoteConfig: {reuse: false}
machineList:
  - {ip: gpu1, username: me, sshKeyPath: /key, passphrase: 1234, port: 8145, pythonPath: /env/bin,
     useActiveGpu: true, maxTrialNumPerGpu: 8, gpuIndices: [0, 1]}
"""
OURS = """
compat: nni
command: nvidia-smi && python3 mnist.py
space: {lr: {uniform: [0, 1]}}
gpus: 1
concurrency: 4
trials: 20
duration: 3600
search: tpe
goal: maximize
reuse: false
machines:
  - {host: 'me@gpu1:8145', key_file: /key, passphrase: '1234', path: /env/bin,
     use_active_gpu: true, trials_per_gpu: 8, gpu_indices: [0, 1]}
"""
SHORT = "trialCommand: x\ntuner: {name: Random}\n"


def test_both_versions_and_our_keys_are_one_experiment(read, tmp_path):
    (tmp_path / "space.json").write_text('{"lr": {"_type": "uniform", "_value": [0, 1]}}')
    assert read(V2) == read(V1) == read(OURS)
    assert read(V2).notes == read(V1).notes == ()


def test_nni_s_defaults(read, tmp_path):
    config = read(SHORT + "trainingService: {platform: local}")
    assert (config.compat, config.trial.gpus, config.trial.gpu_bind) == ("nni", 0, "off")
    assert (config.search.trials, config.search.duration) == (None, None)
    assert config.environment.ignore_files == (".nniignore",)
    assert config.environment.reuse
    assert config.machines == (Machine(cwd=str(tmp_path)),)


def test_no_gpus_asked_for_hides_them(read):
    assert read(SHORT + "trialGpuNumber: 0").trial.gpu_bind == "all"


def test_its_command_has_no_placeholders(read):
    config = read("trialCommand: x {{a}} {{b}}\nsearchSpace: {a: [1]}")
    assert "no placeholders" in config.notes[0]


def test_the_two_vocabularies_mix(read):
    config = read(SHORT + "gpu_memory: 2GB\nretries: 2\nmachines: [gpu1]")
    assert (config.trial.gpus, config.trial.gpu_bind, config.trial.retries) == (None, "all", 2)
    assert read("command: x\ntrialConcurrency: 2").compat is None


def test_hybrid_runs_in_place_only_here(read, tmp_path):
    config = read(f"""{SHORT}trialGpuNumber: 2
trainingService:
  - {{platform: local, maxTrialNumberPerGpu: 2, gpuIndices: 1}}
  - {{platform: remote, machineList: [{{host: a}}]}}
""")
    here = Machine(cwd=str(tmp_path), trials_per_gpu=2, gpu_indices=(1,))
    assert config.machines == (here, Machine("a"))
    assert (config.trial.gpus, config.environment.code) == (2, tmp_path)


def test_a_service_s_keys_win_over_the_top_level(read):
    config = read(SHORT + "trainingService: {platform: local, trialCommand: y, trialGpuNumber: 2}")
    assert (config.command, config.trial.gpus, config.compat) == ("y", 2, "nni")


def test_keys_that_mean_nothing_here_share_one_note(read):
    config = read(V2 + "nniManagerIp: 127.0.0.1\ndebug: true\nauthorName: me")
    assert config.notes == (
        "config.yml: ignored, as only NNI needs it: `nniManagerIp`, `debug` and `authorName`.",
    )
    assert attrs.evolve(config, notes=()) == read(V2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("trainingService: {platform: kubeflow, worker: {}}", "`--set machines=local`"),
        ("trainingService: {platform: remot}", "did you mean `remote`?"),
        ("trainingService: {platform: remote}", "has no `machineList`"),
        ("trainingService: {useActiveGpu: true}", "has no `platform`"),
        ("trainingService: {platform: local}\nmachines: [a]", "already set"),
        ("useAnnotation: true", "annotations"),
        ("multiPhase: true", "`multiPhase` is not offered"),
        ("experimentType: nas", "only `hpo`"),
        ("advisor: {name: BOHB}", "`advisor` is already set as `tuner`"),
        ("trial: 5", "Did you mean `trials`?"),
    ],
)
def test_refusals(refusal, lines, message):
    [line] = refusal(SHORT + lines).splitlines()
    assert line.startswith("config.yml:3: ")
    assert message in line
