import pytest

from remotetrial.code.line_endings import crlf_complaint
from remotetrial.code.objects import Objects
from remotetrial.code.snapshot import Scanner
from tests.support.sshd import sshd

FILES = {
    "run.sh": b"set -e\r\necho\r\n",
    "bin/go": b"#!/bin/bash\necho\r\n",
    "env": b"export A=1\r\n",
    "train.py": b"#!/usr/bin/env python3\r\nprint()\r\n",
    "mixed.py": b"#!/usr/bin/env python3\nprint()\r\n",
    "good.sh": b"echo\n",
    "data/rows.csv": b"a,b\r\n",
}


@pytest.fixture
def code(project):
    for name, data in FILES.items():
        (path := project.write(name, "")).write_bytes(data)
        path.chmod(0o755)
    return project.code


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("bash -x ./run.sh 1", "run.sh"),
        ("A=1 bin/go", "bin/go"),
        ("source env && python3 train.py", "env"),
        ("true; . 'env'", "env"),
        ("cd . && ./train.py --lr 1", "train.py"),
        ("run.sh: line 1: set: -: invalid option", "run.sh"),
        ("python3 ./train.py data/rows.csv", None),
        ("./mixed.py; env A=1 sh good.sh data/rows.csv; sh absent.sh", None),
    ],
)
def test_only_a_script_that_crlf_breaks_is_named(code, tmp_path, text, named):
    objects = Objects(tmp_path / "objects")
    manifest = Scanner(code, [], objects, print).scan().manifest
    complaint = named and f"{named} has Windows line endings (CRLF)"
    assert crlf_complaint(objects, manifest, text) == complaint


@pytest.mark.parametrize(
    ("command", "setup", "named"),
    [
        ("./train.py", None, "train.py"),
        ("bash outer.sh", None, "run.sh"),
        ("./direct", None, "direct"),
        ("true", "source ./run.sh", "run.sh"),
    ],
)
def test_a_run_that_fails_by_it_names_the_cause(project, code, command, setup, named):
    project.write("outer.sh", "sh run.sh\n")
    (direct := project.write("direct", "")).write_bytes(b"#!/bin/sh\r\necho\r\n")
    direct.chmod(0o755)
    with sshd() as server:
        project.config(command, setup=setup, machines=[server.machine()])
        done = project.run(expect=None)
    assert done.returncode != 0
    assert f"{named} has Windows line endings (CRLF), which break" in done.said
