"""Other people's NNI files, against what NNI 3.0 derives from them. They are never run."""

import json
import re
import shlex

import attrs
import pytest

from remotetrial.config import dump_config, read_config, restore_config, to_yaml
from remotetrial.errors import ConfigError
from remotetrial.model.space import Choice, FloatRange, Points
from remotetrial.search import Explorer, Point
from tests.support.needs import outside_data

CORPUS = outside_data("nni")
EXPECTED = json.loads((CORPUS / "expected.json").read_text())
TRIALS = "nni-v3.0/examples/trials"
BLANK = "a blank left in a template"
REFUSED = {
    f"{TRIALS}/mnist-pytorch/config_remote.yml": BLANK,
    f"{TRIALS}/mnist-pytorch/config_hybrid.yml": BLANK,
    f"{TRIALS}/mnist-sharedstorage/config_nfs.yml": BLANK,
    "nni-v1.9/examples/trials/mnist-tfv2/config_remote.yml": BLANK,
    "nni-v2.2/examples/trials/mnist-tfv2/config_remote.yml": BLANK,
    f"{TRIALS}/mnist-pytorch/config_aml.yml": "the platform `aml`",
    f"{TRIALS}/mnist-pytorch/config_kubeflow.yml": "the platform `kubeflow`",
    f"{TRIALS}/mnist-pytorch/config_openpai.yml": "the platform `openpai`",
    "nni-v1.9/examples/trials/mnist-tfv1/config_pai.yml": "the platform `pai`",
    f"{TRIALS}/efficientnet/config.yml": "EfficientNet-PyTorch, which is not a folder",
    "nni-v3.0/test/ut/experiment/assets/config.yaml": "the custom tuner `Tuner`",
    "microsoft_FLAML/test/nni/config.yml": "the custom tuner `BlendSearchTuner`",
    "nni-v3.0/test/training_service/config/tuners/anneal.yml": "annotations",
    "nni-v1.9/examples/trials/mnist-annotation/config_remote.yml": "annotations",
    "catid_upsampling/nni_config.yml": "no `tuner` is set",
}
ACCEPTED = [name for name in EXPECTED if name not in REFUSED]
SAMPLERS = {
    "TPE": {"tpe"},
    "Random": {"random"},
    "GridSearch": {"grid"},
    "BatchTuner": {"grid"},
    "Hyperband": {"hyperband"},
    "BOHB": {"bohb"},
    "MetisTuner": {"tpe"},
    "SMAC": {"tpe"},
    "PBTTuner": {"pbt"},
    "GPTuner": {"gp", "tpe"},
}


@pytest.mark.parametrize("name", [name for name in ACCEPTED if "machines" in EXPECTED[name]])
def test_values_agree_with_nni(name):
    expected, config = EXPECTED[name], read_config(CORPUS / name)
    search, gpus = config.search, expected["trial_gpu_number"]
    assert config.compat == "nni"
    assert config.command == expected["trial_command"]
    assert config.trial.gpus == (gpus or 0)
    assert config.trial.gpu_bind == ("off" if gpus is None else "all")
    assert search.concurrency == expected["trial_concurrency"]
    assert search.trials == expected["max_trial_number"]
    assert search.duration == expected["max_duration_seconds"]
    assert search.sampler.name in SAMPLERS[expected["tuner"]]
    assert search.goal == (expected["effective_optimize_mode"] or expected["optimize_mode"])
    assert (search.pruner is None) == (expected["assessor"] is None)
    if expected["tuner"] == "BatchTuner":
        assert isinstance(search.space, Points)
    else:
        assert list(search.space.dimensions) == expected["search_space_names"]
    assert [
        {
            "host": machine.host,
            "port": None if machine.host == "local" else machine.port or 22,
            "user": machine.user,
            "max_trial_number_per_gpu": machine.trials_per_gpu or 1,
            "use_active_gpu": bool(machine.use_active_gpu),
            "gpu_indices": machine.gpu_indices and list(machine.gpu_indices),
        }
        for machine in config.machines
    ] == [each | {"use_active_gpu": bool(each["use_active_gpu"])} for each in expected["machines"]]


def test_the_version_1_hybrid_file_that_nni_cannot_convert():
    config = read_config(CORPUS / TRIALS / "mnist-tfv1/config_hybrid.yml")
    assert [machine.name for machine in config.machines] == ["local", "xxx@192.0.2.1"]
    assert (config.search.concurrency, config.search.duration) == (3, 3600)


@pytest.mark.parametrize("name", ACCEPTED)
def test_the_dump_reads_back(name, read):
    config = read_config(CORPUS / name)
    dump = dump_config(config)
    assert dump_config(restore_config(json.loads(json.dumps(dump)))) == dump
    again = read(to_yaml(dump))
    assert without_secrets(again) == without_secrets(config)
    assert not again.notes


def without_secrets(config):
    machines = [
        attrs.evolve(each, password=bool(each.password), passphrase=bool(each.passphrase))
        for each in config.machines
    ]
    return attrs.evolve(config, machines=machines)


@pytest.mark.parametrize("name", ACCEPTED)
async def test_the_search_gives_a_first_point(name):
    search = read_config(CORPUS / name).search
    explorer = Explorer(search, compat=True, label="corpus", notify=pytest.fail)
    try:
        point = await explorer.draw()
    finally:
        await explorer.aclose()
    assert isinstance(point, Point)
    added = {"TRIAL_BUDGET", "load_checkpoint_dir", "save_checkpoint_dir"}
    names = search.space.points[0] if isinstance(search.space, Points) else search.space.dimensions
    assert point.parameters.keys() - added == names.keys()


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
def test_the_rest_are_refused_with_their_cause(name, cause):
    with pytest.raises(ConfigError, match=re.escape(cause)) as caught:
        read_config(CORPUS / name)
    for line in str(caught.value).splitlines():
        assert re.match(re.escape(str(CORPUS / name)) + r":\d+: ", line)


@pytest.mark.parametrize("name", [name for name in REFUSED if "platform" in REFUSED[name]])
def test_another_platform_is_read_with_the_set_that_its_refusal_names(name):
    with pytest.raises(ConfigError) as caught:
        read_config(CORPUS / name)
    remote, local = (shlex.split(x) for x in re.findall("`--set (.*?)`", str(caught.value)))
    config = read_config(CORPUS / name, remote)
    assert [machine.host for machine in config.machines] == ["gpu1", "gpu2"]
    assert config.command == (EXPECTED[name]["trial_command"] or "python3 mnist.py")  # a worker's
    assert [machine.host for machine in read_config(CORPUS / name, local).machines] == ["local"]


@pytest.mark.parametrize(
    "name", ["ss.yaml", "ss_yaml12.yaml", "ss_comma.json", "ss_tab.json", "ss_tab_comma.json"]
)
def test_search_spaces_saved_in_odd_ways(name, read):
    path = CORPUS / "nni-v3.0/test/ut/experiment/assets" / name
    config = read(f"trialCommand: x\ntuner: {{name: Random}}\nsearchSpaceFile: {path}")
    assert config.search.space.dimensions == {
        "pool_type": Choice(("max", "min", "avg")),
        "学习率": FloatRange(1e-7, 0.1, log=True),
    }
