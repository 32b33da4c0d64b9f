"""Where trials run: the copy of the code, `setup`, `cwd` and variables."""

import attrs

from tests.support.sshd import home_of, hosts


def test_trials_inherit_what_setup_exports_after_the_machines_own(project):
    with hosts("asyncssh") as (machine,):
        machine = attrs.evolve(machine, setup="export A=machine", env={"C": "own"})
        keys = {"setup": "export B=$A-top\ntouch made", "env": {"C": "top", "D": "top"}}
        project.config("echo $B $C $D; ls made", machines=[machine], **keys)
        project.run()
    assert project.log(0) == "machine-top own top\nmade\n"
    assert not (project.code / "made").exists()


def test_a_failing_setup_shows_its_output_and_spends_no_trial(project):
    project.config(setup="echo preparing\nno-such-program\necho unreached", space={"n": [1, 2]})
    said = project.run(expect=1).stderr
    assert "`setup` failed" in said and "no-such-program" in said and "unreached" not in said
    assert project.export() == []


def test_without_reuse_no_trial_sees_anothers_files(project):
    keys = {"reuse": False, "concurrency": 1, "space": {"n": [1, 2, 3]}}
    project.config("test ! -e mark && touch mark", **keys)
    assert "overwrite" not in project.run().said


def test_writing_into_the_shared_copy_is_pointed_out_once(project):
    project.config("sleep 0.02; touch model.pt", space={"n": list(range(5))})
    said = project.run().said
    assert said.count("{{output_dir}}") == 1 and "model.pt" in said


def test_cwd_runs_in_place_and_copies_nothing(project):
    with hosts("asyncssh") as (machine,):
        (home_of(machine) / "there").mkdir()
        project.config("pwd; ls", machines=[machine], cwd="~/there")
        project.run()
        assert project.log(0) == f"{home_of(machine)}/there\n"
    assert not (project.run_dir / "objects").exists()


def test_a_file_that_goes_with_a_fresh_copy_is_named(project):
    project.config("""python3 -c 'open("model.pt", "w")'""", setup="touch built", reuse=False)
    assert "copy of the code (model.pt) is deleted" in project.run().stderr


def test_a_later_ignore_file_brings_a_path_back(project):
    for name in ("data/big.bin", "data/small.csv", "lib/a.py", "lib/b.tmp", ".git/HEAD"):
        project.write(name, "x")
    project.write(".gitignore", "data/\nclocked.py\n")
    project.write("lib/.gitignore", "*.tmp\n")
    project.write(".remotetrialignore", "!data/small.csv\n")
    project.config("find . -type f ! -name '*ignore' | sort")
    project.run()
    assert project.log(0).split() == ["./config.yml", "./data/small.csv", "./lib/a.py"]


def test_a_failure_on_an_ignored_path_says_so(project):
    project.write("data/train.csv", "1")
    project.write(".gitignore", "data/\n")
    project.config("""python3 -c 'open("data/train.csv")'""")
    assert "!data" in project.run(expect=1).said
    assert "not copied, because .gitignore" in project.export()[0]["reason"]
    project.write(".remotetrialignore", "!data\n")
    project.call("resume", "--retry-failed")


def test_a_secret_reaches_the_trial_and_no_file_of_the_run(project):
    secret = "hunter2-" + "x9" * 4
    command = 'echo "key $KEY"; printf %s "$KEY" | wc -c; echo $KEY >&2; exit 1'
    project.config(command, env={"KEY": "${MY_KEY}"})
    assert "export MY_KEY" in project.run(expect=2).stderr
    project.environ["MY_KEY"] = secret
    said = project.run(expect=1).said
    assert project.log(0).split() == ["key", "***", str(len(secret))]
    files = [path for path in project.run_dir.rglob("*") if path.is_file()]
    assert secret not in said
    assert not [path for path in files if secret.encode() in path.read_bytes()]
