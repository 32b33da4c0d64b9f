from tests.support.waiting import until

WRITER = "cd {{output_dir}}; mkdir deep; echo {{x}} >deep/model.pt; echo notes >'a b.txt'"


def test_a_simulated_run_s_files_come_back_after_it_has_ended(project):
    project.config(f"{WRITER}; echo v={{{{x}}}}", space={"x": [1, 2]}, metric_pattern=r"v=(\d)")
    project.run("--simulate", "--set", "goal=maximize")
    artifacts = project.run_dir / "trials/1/artifacts"
    assert project.call("fetch", "best", "*.pt").stdout == f"{artifacts}/deep/model.pt\n"
    assert (artifacts / "deep/model.pt").read_text() == "2\n"
    assert not (artifacts / "a b.txt").exists()

    project.call("gc", "--yes")
    assert not list(project.run_dir.glob("simulated/*/work/runs/*"))
    assert (artifacts / "deep/model.pt").exists()


def test_a_running_trial_s_files_are_fetched_without_disturbing_it(project, pair):
    command = f"({WRITER}); python3 clocked.py gate"
    project.config(command, space={"x": [1]}, machines=pair[:1])
    process = project.start()
    until(project.clock)
    project.call("fetch", project.run_dir, 0)
    assert (project.run_dir / "trials/0/artifacts/a b.txt").read_text() == "notes\n"
    said = project.call("fetch", project.run_dir, 0, "*.ckpt", expect=1).stderr
    assert "It has a b.txt, deep/model.pt." in said
    project.open_gate()
    assert process.wait(60) == 0
    assert "Trying again" not in process.said()


def test_a_trial_without_files(ended):
    said = ended.call("fetch", 0, expect=1).stderr
    assert "has no files on local" in said
    assert next(ended.home.glob(".cache/remotetrial/runs/*/code")).as_posix() in said


def test_a_link_to_a_folder_elsewhere_is_named_as_left_out(project):
    command = f"{WRITER}; ln -s deep latest; ln -s $BOARD saved; touch saved/best.pt"
    project.config(command, space={"x": [1]}, gpus=0, artifacts=["*.pt"])
    for said in (project.run().said, project.call("fetch", 0).stderr):
        assert "'saved' is a link to a folder elsewhere" in said and "latest" not in said
