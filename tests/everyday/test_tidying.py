"""`rm`, and `gc` of chosen runs."""

from tests.everyday.desk import ask, defaults, latest, queue
from tests.ui.terminal import on_terminal


def two_jobs(project, one):
    defaults(project, one)
    return [project.call("exec", "--", "echo w > model") and latest(project) for _ in range(2)]


def there(one):
    return {path.parents[2].name for path in one.work_dir.glob("runs/*/trials/0/model")}


def test_gc_takes_only_the_named_runs_files(project, box):
    first, second = two_jobs(project, one := box())
    assert "does not know" not in project.call("gc", first, "--yes").stdout
    assert there(one) == {second}
    assert [run["id"] for run in ask(project, "ls")] == [first, second]


def test_rm_asks_and_removes_a_run_here_and_there(project, box):
    first, second = two_jobs(project, one := box())
    assert "--yes" in project.call("rm", first, expect=2).stderr
    for answer, status, left in (("n", 1, {first, second}), ("y", 0, {second})):
        with on_terminal(project, "rm", first) as terminal:
            terminal.shows(rf"{first}(.|\n)*\[y/N\]")
            terminal.child.sendline(answer)
            terminal.ends(status)
        assert (
            there(one) == {p.name for p in (project.home / ".remotetrial/runs").iterdir()} == left
        )


def test_rm_keeps_a_run_whose_machine_it_cannot_reach_or_that_is_live(project, box):
    first, _ = two_jobs(project, one := box())
    live = queue(project, "python clocked.py gate")
    assert "remotetrial stop" in project.call("rm", "-y", first, live, expect=2).stderr
    one.relay.refuse()
    assert "is kept here" in project.call("rm", "-y", first, expect=1).stderr
    assert first in there(one) and ask(project, "status", first)["state"] == "finished"


def test_rm_leaves_a_users_own_files_in_the_folder_that_they_chose(project):
    project.config()
    project.call("run", "config.yml", "--dir", ".")
    project.write("journal.sqlite.backup", "mine")
    project.call("rm", "--yes", ".")
    assert sorted(path.name for path in project.code.iterdir()) == [
        "clocked.py",
        "config.yml",
        "journal.sqlite.backup",
    ]
    assert ask(project, "ls") == []
