import json
import os
import re
import shlex
import shutil
import signal

import asyncssh
import attrs
import pytest

from remotetrial.transport.ssh.target import PINNED_SUFFIX
from tests.support.sshd import gpus_of
from tests.support.sweeps import COMMAND, as_keys
from tests.support.waiting import until
from tests.ui.terminal import on_terminal

COLOUR = r"\x1b\[(?:\d+;)*(?:3|9)\d[;m]"
STEPS = "echo v=0.{{x}}; python3 clocked.py gate; echo bad luck >&2; test {{x}} != 1"


def test_the_view_follows_a_run_and_makes_way_for_the_summary(project, pair):
    gpus_of(pair[1]).add_process(1, os.getpid())
    keys = {"space": {"x": [1, 2, 3]}, "metric_pattern": "v=(.*)", "goal": "maximize"}
    project.config(STEPS, gpus=1, machines=pair[1:], **keys)
    with on_terminal(project, "run", "config.yml") as terminal:
        terminal.shows(rf"(?s)GPU 0 trial 0 .* 0\.1 +x=1.*Waiting.*\s{os.getpid()}\s")
        project.open_gate(0)
        project.open_gate(1)
        screen = terminal.shows(r"(?s)2/3.*left.*Best +0\.2  trial 1.*Failed +trial 0 .*bad luck")
        assert screen.count("Trials ") == 1
        project.open_gate()
        screen = terminal.ends(3)
    assert re.search(r"\ARun \w+, kept in \S+\nTrial 0 failed", screen)
    assert re.search(COLOUR, terminal.output)


def test_no_color_and_ctrl_c(project):
    project.config("python3 clocked.py gate", gpus=0)
    with on_terminal(project, "run", "config.yml", NO_COLOR="1") as terminal:
        terminal.shows("local  1 trial")
        terminal.child.sendintr()
        screen = terminal.ends(130)
    assert "local  1 trial" not in screen
    assert "remotetrial resume" in screen
    assert not re.search(COLOUR, terminal.output)


def test_what_the_shell_wrote_during_a_pause_is_not_erased(project):
    project.config("python3 clocked.py gate", gpus=0)
    with on_terminal(project, "run", "config.yml") as terminal:
        terminal.shows(r"local +\d+ s\n")
        terminal.child.kill(signal.SIGSTOP)
        os.waitid(os.P_PID, terminal.child.pid, os.WSTOPPED)
        terminal.child.sendline("typed meanwhile")
        terminal.shows("typed meanwhile")
        os.kill(terminal.child.pid, signal.SIGCONT)
        project.open_gate()
        assert "typed meanwhile" in terminal.ends(0)


def test_ctrl_z_takes_the_view_away_and_fg_brings_back_one(project):
    project.config("python3 clocked.py gate", gpus=0)
    with on_terminal(project, "--norc", "--noediting", program="bash", PS1="$ ") as terminal:
        terminal.child.sendline(f"{shlex.quote(str(COMMAND))} run config.yml")
        for stops in (1, 2):
            assert terminal.shows(r"local +\d+ s\n\Z").count("Trials ") == 1
            terminal.child.sendcontrol("z")
            assert "Trials " not in terminal.shows(rf"(?s)(Stopped.*){{{stops}}}\$ \Z")
            terminal.child.sendline("fg")
        project.open_gate()
        assert "Trials " not in terminal.shows(r"(?s)1 succeeded.*\$ \Z")


def test_a_question_gets_the_terminal_to_itself(project, pair, tmp_path):
    key = tmp_path / "key"
    asyncssh.read_private_key(pair[0].key_file).write_private_key(key, "pkcs8-pem", "sesame")
    shutil.copy(f"{pair[0].key_file}{PINNED_SUFFIX}", f"{key}{PINNED_SUFFIX}")
    locked = as_keys(attrs.evolve(pair[0], key_file=str(key)))
    command = "python3 clocked.py gate; test $REMOTETRIAL_ATTEMPT = 2 || exit {{x}}"
    project.config(command, gpus=0, retries=1, space={"x": [1, 0]}, slots=2)
    with on_terminal(project, "run", "config.yml", "--dir", project.run_dir) as terminal:
        terminal.shows("local  2 trials")
        project.call("set", f"machines={json.dumps([{'host': 'local', 'slots': 2}, locked])}")
        asking = terminal.shows(r"(?i)passphrase.*: \Z")
        assert "2 trials" not in asking
        project.open_gate(0)
        until(lambda: project.status()["counts"]["succeeded"])
        assert terminal.screen() == asking
        terminal.child.sendline("sesame")
        screen = terminal.shows(rf"(?s)Trial 0 runs again.*{pair[0].name}  idle")
        assert screen.startswith(asking)
        project.open_gate()
        terminal.ends(0)
    assert "sesame" not in terminal.output


def test_the_view_s_library_loads_only_after_the_first_trial_has_left(project):
    project.config("python3 clocked.py gate", gpus=0)
    # A line for each event and each import, in the order in which they happen.
    traces = {"REMOTETRIAL_DEBUG": "1", "PYTHONPROFILEIMPORTTIME": "1"}
    with on_terminal(project, "run", "config.yml", **traces) as terminal:
        terminal.child.expect("event=start ")
        terminal.child.expect("remotetrial.ui.live.lines")  # the first module to need rich
        project.open_gate()
        terminal.child.expect("1 succeeded")


@pytest.mark.parametrize(("option", "term"), [("--try", "xterm"), ("--set=retries=0", "dumb")])
def test_where_the_view_has_no_place_there_are_plain_lines(project, option, term):
    project.config(gpus=0)
    with on_terminal(project, "run", "config.yml", option, TERM=term) as terminal:
        assert "trial 0 succeeded" in terminal.ends(0)
    assert "\x1b" not in terminal.output
