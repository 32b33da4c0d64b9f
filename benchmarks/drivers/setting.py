"""What each driver is told. They run as scripts, under the peers' own Python."""

import json
import shlex
import signal
import subprocess
import sys
import types
from pathlib import Path

work = types.SimpleNamespace(**json.loads(sys.argv[1]))
commands = [[word.replace("{{n}}", str(n)) for word in work.argv] for n in range(work.count)]


def over_ssh(argv):
    return subprocess.Popen(["ssh", "-F", work.ssh_config, "gpu0", shlex.join(argv)])


def idle_if_asked():
    if work.then_idle:
        Path(work.then_idle).touch()
        signal.pause()
