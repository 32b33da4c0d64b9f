import inspect
import os
import signal
import threading
import warnings

import attrs
import optuna
import pytest

import remotetrial as rt
from remotetrial.inside.optuna_trial import RemoteTrial
from remotetrial.integrations.optuna import optimize
from tests.api.trials import gated
from tests.support.relay import Relay
from tests.support.waiting import until


def conditional(trial: optuna.Trial):
    x = trial.suggest_float("x", -3, 3)
    if trial.suggest_categorical("kind", ["plain", None, 2.5]) is None:
        x += trial.suggest_int("shift", 1, 9, step=2) + trial.suggest_float("y", 0.1, 1, log=True)
    trial.set_user_attr("seen", (trial.number, sorted(trial.params)))
    for step in range(3):
        trial.report(x * x + 1 / (step + 1), step)
        if trial.should_prune():
            raise optuna.TrialPruned("weak")
    return x * x


def two_objectives(trial):
    x = trial.suggest_float("x", 0, 1, step=0.125)
    return x, (1 - x) ** 2 + trial.suggest_int("n", 1, 100, log=True)


def history(study):
    return [
        (
            t.number,
            t.state,
            t.params,
            t.values,
            t.intermediate_values,
            t.user_attrs,
            t.distributions,
        )
        for t in study.trials
    ]


@pytest.mark.parametrize("objective", [conditional, two_objectives])
def test_one_slot_gives_what_optuna_gives_with_no_optuna_there(hosts, bare_python, objective):
    def new():
        sampler = optuna.samplers.TPESampler(seed=3, n_startup_trials=5)
        directions = ["minimize"] * (1 if objective is conditional else 2)
        study = optuna.create_study(directions=directions, sampler=sampler)
        study.enqueue_trial({"x": 0.5})
        return study

    here, there = new(), new()
    here.optimize(objective, n_trials=16)
    with rt.Pool(attrs.evolve(hosts[0], path=bare_python, gpu_indices=[1])) as pool:
        with pytest.raises(rt.ConfigError, match="write `duration`"):
            optimize(there, objective, pool, timeout=600)
        optimize(there, objective, pool, n_trials=16, gpus=1)
    assert history(there) == history(here)
    states = {"COMPLETE": "succeeded", "PRUNED": "pruned"}
    recorded = [(each.state, each.parameters) for each in rt.load(pool.dir).trials]
    assert recorded == [(states[each.state.name], each.params) for each in here.trials]
    assert ("pruned" in dict(recorded)) == (objective is conditional)
    best = rt.load(pool.dir).best
    assert (best and best.number) == (here.best_trial.number if objective is conditional else None)


def test_a_module_that_imports_optuna_loads_without_it(hosts, bare_python, tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/objectives.py").write_text(
        "import optuna\nfrom optuna.exceptions import TrialPruned\n"
        "optuna.logging.set_verbosity(optuna.logging.get_verbosity())\n"
        "def prunes(trial: optuna.trial.Trial, study: optuna.Study | None = None):\n"
        "    raise TrialPruned\n"
        "def overreaches(trial): optuna.create_study()\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "code")
    import objectives

    study = optuna.create_study()
    with rt.Pool(attrs.evolve(hosts[0], path=bare_python), code=tmp_path / "code") as pool:
        optimize(study, objectives.prunes, pool, 1)
        with pytest.raises(ImportError, match=r"optuna\.create_study needs Optuna"):
            optimize(study, objectives.overreaches, pool, 1)
    assert [each.state.name for each in study.trials] == ["PRUNED", "FAIL"]


def test_the_stand_in_has_all_of_a_trial():
    for name, member in inspect.getmembers(optuna.trial.BaseTrial):
        if not name.startswith("_") and "system_attr" not in name:  # gone since Optuna 5
            ours = getattr(RemoteTrial, name, None)
            if callable(member):
                assert [*inspect.signature(ours).parameters] == [
                    *inspect.signature(member).parameters
                ]
            else:
                assert isinstance(ours, property) or hasattr(RemoteTrial(0, 1), name), name


def test_the_rest_of_a_trial(pool):
    def objective(trial):
        layers = trial.suggest_categorical("layers", [(8, 4), (2,)])
        function = trial.suggest_categorical("function", [lambda: 1])
        trial.set_user_attr("a", 1)
        assert trial.params == {"layers": layers, "function": function} and function() == 1
        assert trial.user_attrs == {"a": 1} and trial.datetime_start.year > 2000
        assert trial.distributions["layers"].choices == ((8, 4), (2,))
        assert not hasattr(trial, "study")
        try:
            trial.suggest_float("backwards", 1, 0)
        except ValueError:
            return len(layers)

    study = optuna.create_study()
    with warnings.catch_warnings(action="ignore"):  # Optuna frowns on tuples
        optimize(study, objective, pool, 2, gpus=1)
    assert [each.value for each in study.trials] == [len(t.params["layers"]) for t in study.trials]


def test_trials_run_side_by_side_and_a_grid_ends_by_itself(pool, tmp_path):
    def objective(trial):
        (tmp_path / f"began{trial.number}").touch()
        return sum(gated(tmp_path / f"began{n}") for n in range(4)) * trial.suggest_int("x", 0, 3)

    study = optuna.create_study(sampler=optuna.samplers.GridSampler({"x": range(4)}))
    optimize(study, objective, pool, gpus=1)
    assert {each.value for each in study.trials} == {0, 4, 8, 12}


def test_failures_retries_and_callbacks(pool):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.report(x, 0)
        if trial.number == 0 or os.environ["REMOTETRIAL_ATTEMPT"] == "1":
            raise KeyError(x)
        return x

    def third_is_last(study, trial):
        if trial.number == 2:
            study.stop()

    study = optuna.create_study()
    keys = {"concurrency": 1, "retries": 1, "gpus": 0}
    optimize(study, objective, pool, catch=KeyError, callbacks=[third_is_last], **keys)
    assert [each.state.name for each in study.trials] == ["FAIL", "COMPLETE", "COMPLETE"]
    assert study.best_value == study.best_params["x"]
    with pytest.raises(rt.ConfigError, match="no keyword `n_jobs`"):
        optimize(study, objective, pool, n_jobs=2)
    optimize(study, objective, pool, 0)
    assert len(study.trials) == 3
    with pytest.raises(rt.TrialError, match="9 GPUs"):
        optimize(study, objective, pool, catch=Exception, gpus=9)


@pytest.mark.parametrize("cause", [ZeroDivisionError, KeyboardInterrupt, rt.RunError])
def test_an_early_end_leaves_no_trial_open(pool, tmp_path, cause):
    def objective(trial):
        (tmp_path / f"began{trial.number}").touch()
        return gated(tmp_path / ("no" if trial.number else "fail")) / 0

    def bring_about():
        until(lambda: len(list(tmp_path.glob("began*"))) == 3)
        {
            ZeroDivisionError: (tmp_path / "fail").touch,
            KeyboardInterrupt: lambda: os.kill(os.getpid(), signal.SIGINT),
            rt.RunError: pool.close,
        }[cause]()

    study, thread = optuna.create_study(), threading.Thread(target=bring_about)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread.start()
    try:
        with pytest.raises(cause):
            optimize(study, objective, pool, 3, gpus=1)
    finally:
        thread.join()
        signal.signal(signal.SIGINT, before)
    assert [each.state.name for each in study.trials] == ["FAIL"] * 3
    assert {each.state for each in rt.load(pool.dir).trials} <= {"failed", "cancelled"}


def test_a_cut_loses_no_question_and_no_answer(hosts):
    def objective(trial):
        for step in range(4):
            trial.report(trial.suggest_int(f"x{step}", step, step), step)
        return trial.suggest_float("x", 0, 1)

    class Cutting(optuna.samplers.RandomSampler):
        def sample_independent(self, *arguments):
            relay.cut()  # between a question and its answer
            return super().sample_independent(*arguments)

    study = optuna.create_study(sampler=Cutting())
    with Relay(hosts[0].port) as relay, rt.Pool(relay.before(hosts[0])) as pool:
        optimize(study, objective, pool, 2, concurrency=1, gpus=1)
        assert relay.connections >= 3
    for trial in study.trials:
        assert trial.value == trial.params["x"]
        assert trial.intermediate_values == {step: step for step in range(4)}
    assert [each.attempts for each in rt.load(pool.dir).trials] == [1, 1]
