import importlib.util
import os
import subprocess
import sys
import threading

import attrs
import pytest

import remotetrial as rt
from tests.api.trials import gated
from tests.support.needs import need
from tests.support.waiting import until

need("joblib", importlib.util.find_spec("joblib"), "pip install joblib")

from joblib import Parallel, delayed, parallel_config  # noqa: E402

from remotetrial.integrations.joblib import Backend  # noqa: E402


def test_grid_search_scores_are_the_local_ones(hosts, tmp_path):
    need("scikit-learn", importlib.util.find_spec("sklearn"), "pip install scikit-learn")
    from sklearn.datasets import load_digits
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    def scores():
        search = GridSearchCV(
            DecisionTreeClassifier(random_state=0), {"max_depth": [2, 5, 9]}, cv=2
        )
        results = search.fit(*data).cv_results_
        return [list(results[f"split{split}_test_score"]) for split in range(2)]

    data = load_digits(return_X_y=True)
    machine = attrs.evolve(hosts[0], work_dir=str(tmp_path / "work"))
    with rt.Pool(machine, preload=["sklearn.tree", "sklearn.model_selection"]) as pool:
        with parallel_config(backend=Backend(pool, gpus=1)):
            remote = scores()
        assert remote == scores()
    trials = rt.load(pool.dir).trials
    assert sum(each.parameters["calls"] for each in trials) == 6
    assert {each.gpus for each in trials} == {(0,), (1,)}
    assert sum(p.stat().st_size > 500_000 for p in (tmp_path / "work/objects").iterdir()) == 1


def test_one_slot_still_runs_there_and_in_order(hosts):
    def where(x):
        return x, "REMOTETRIAL_TRIAL_ID" in os.environ

    with rt.Pool(hosts[0], concurrency=1) as pool, parallel_config(backend=Backend(pool, gpus=1)):
        assert Parallel()(delayed(where)(x) for x in range(9)) == [(x, True) for x in range(9)]


def test_an_error_is_raised_and_ends_the_other_calls(pool, tmp_path):
    with parallel_config(backend=Backend(pool, gpus=1)):
        with pytest.raises(ZeroDivisionError):
            Parallel()([delayed(gated)(tmp_path / "no"), delayed(divmod)(1, 0)])
        until(lambda: [each.state for each in rt.load(pool.dir).trials] == ["cancelled", "failed"])
        with pytest.raises(rt.ConfigError, match="cannot be sent"):
            Parallel(n_jobs=2)(delayed(str)(x) for x in [*range(4), threading.Lock()])


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['joblib'] = None; import remotetrial.integrations.joblib"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install joblib" in ran.stderr
