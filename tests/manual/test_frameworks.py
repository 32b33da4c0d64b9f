"""The blocks of the frameworks page, with the real frameworks."""

from tests.manual.pages import runs
from tests.manual.reader import need_package

PAGE = "docs/how-to/use-optuna-joblib-or-hydra.md"
MACHINES = "import remotetrial as rt\nmachines = ['gpu1', 'gpu2']"


def outcomes(reader):
    """How the trials ended, and how many GPUs they had."""
    trials = reader.trials()
    assert {each.machine for each in trials} <= {"gpu1", "gpu2"}
    return [(each.state, len(each.gpus)) for each in trials]


@runs(PAGE, "executor.map")
def test_an_executor(reader, block):
    train = "def train(lr): return 1 / lr"
    assert reader.value(MACHINES, train, block, of="losses") == [10, 100, 1000]
    assert outcomes(reader) == [("succeeded", 1)] * 3


@runs(PAGE, "import optimize")
def test_optuna(reader, block):
    before = """
    import optuna
    study = optuna.create_study()
    def objective(trial): return trial.suggest_float("x", -1, 1) ** 2
    """
    told = reader.value(MACHINES, before, block, of="[(t.params, t.value) for t in study.trials]")
    assert len(told) == 100 and all(value == point["x"] ** 2 for point, value in told)
    assert outcomes(reader) == [("succeeded", 1)] * 100


@runs(PAGE, "GridSearchCV")
def test_scikit_learn(reader, block):
    need_package("sklearn")
    before = """
    import joblib
    from sklearn.dummy import DummyClassifier
    from sklearn.model_selection import GridSearchCV
    model, grid = DummyClassifier(), {"strategy": ["prior"]}
    X, y = [[n] for n in range(10)], [0, 1] * 5
    """
    reader.python(MACHINES, before, block)
    assert set(outcomes(reader)) == {("succeeded", 0)}


@runs(PAGE, "hydra/launcher")
def test_hydra(reader, block):
    need_package("hydra")
    reader.copy("examples/hydra")
    reader.sh(block)
    assert outcomes(reader) == [("succeeded", 1)] * 2
    logs = sorted(reader.code.glob("multirun/*/*/*/app.log"))
    assert [log.read_text().split()[-2] for log in logs] == ["lr=0.1", "lr=0.01"]


@runs(PAGE, "ng.optimizers")
def test_nevergrad(reader, block):
    need_package("nevergrad")
    before = """
    import nevergrad as ng
    pool = rt.Pool(machines)
    space = ng.p.Instrumentation(x=ng.p.Scalar(init=0.0), y=ng.p.Scalar(init=0.0))
    space.random_state.seed(0)
    def loss(x, y): return (x - 1) ** 2 + (y - 1) ** 2
    """
    found = "optimizer.num_workers, optimizer.num_tell, loss(**optimizer.recommend().kwargs)"
    workers, told, best = reader.value(MACHINES, before, block, "pool.close()", of=f"[{found}]")
    assert (workers, told) == (4, 100) and best < 2  # where it starts
    assert outcomes(reader) == [("succeeded", 1)] * 100
