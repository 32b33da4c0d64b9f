from tests.manual.pages import commands, runs


@runs("docs/how-to/grow-a-sweep.md", "space.batch=")
def test_a_sweep_grows_in_each_way(block, project):
    space = {"batch": [32, 64, 128], "lr": {"loguniform": [1e-5, 1e-1]}}
    keys = {"space": space, "search": "random", "trials": 2, "repeat": {"seed": [0]}, "gpus": 0}
    project.config("true {{flags}}", **keys)
    project.run()
    for words in commands(block.replace("trials=200", "trials=3")):
        project.call(*words)
    assert [row["attempts"] for row in project.export()] == [1] * 15
