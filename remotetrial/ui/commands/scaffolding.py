"""`init`, `schema` and `completion`: help with writing a config and typing a command."""

from __future__ import annotations

import json
import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ... import system
from ...errors import ConfigError
from ..arguments import parser
from ..text import say

_STARTER = r"""# What each trial runs, in a copy of this folder. {{lr}} becomes that parameter.
command: python3 train.py --lr {{lr}} --batch {{batch}}
# setup: conda activate ml   # run once on each machine, before its trials
# data: [data]               # files that trials only read, sent to each machine once
# gpus: 1                    # for each trial; by default 1 where there are GPUs

space:
  lr: {loguniform: [1e-5, 1e-1]}
  batch: [32, 64, 128]
trials: 20
unattended: 12h              # machines go on for this long when you shut the laptop

# What the script prints, with {{name}} for the number, and which way is better.
metric_pattern: 'accuracy={{accuracy}}'
goal: maximize
"""
_WITH_THIS_COMPUTER = """
machines:
  - local                    # this computer
  # - gpu1                   # an ssh alias, or user@host:port
  # - {host: gpu2, trials_per_gpu: 2}
"""
_WITHOUT_THIS_COMPUTER = """
machines:
  - gpu1                     # a Linux machine: an ssh alias, or user@host:port
  # - {host: gpu2, trials_per_gpu: 2}
"""


def _starter(folder: Path) -> str:
    text = _STARTER + (_WITH_THIS_COMPUTER if system.CAN_RUN_TRIALS else _WITHOUT_THIS_COMPUTER)
    for name, sign in (("requirements.txt", b""), ("pyproject.toml", b"[project]")):
        if (folder / name).is_file() and sign in (folder / name).read_bytes():
            line = f"requirements: {name}   # installed once on each machine\n"
            return re.sub(r"# setup: .*\n", line, text)
    return text


def init(arguments: Namespace) -> None:
    path = Path(arguments.file).expanduser()
    if path.is_dir():
        path /= "config.yml"
    try:
        with path.open("x") as file:
            file.write(_starter(path.parent))
    except FileExistsError:
        raise ConfigError(f"{path} exists already. Name another file: `init other.yml`.") from None
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
    needed = "your command" if system.CAN_RUN_TRIALS else "your command and your machines"
    say(f"Wrote {path}. Put {needed} in it, then try one trial:")
    say(f"  remotetrial run {system.command_line([str(path)])} --try")


def schema(_: Namespace) -> None:
    from ... import config

    print(json.dumps(config.schema(), indent=2))


def completion(arguments: Namespace) -> None:
    import shtab

    if arguments.shell not in shtab.SUPPORTED_SHELLS:
        raise ConfigError(f"This shtab cannot write for {arguments.shell}: `pip install -U shtab`.")
    top = parser()
    _mark_paths(top, {"CONFIG": shtab.FILE, "FILE": shtab.FILE, "DIR": shtab.DIRECTORY})
    print(shtab.complete(top, shell=arguments.shell))


def _mark_paths(command: ArgumentParser, kinds: dict[str, object]) -> None:
    for action in command._actions:  # argparse has no public way to list them
        if isinstance(action.choices, dict):
            for inner in action.choices.values():
                _mark_paths(inner, kinds)
        elif kind := kinds.get(re.split(r"\W", str(action.metavar))[0]):
            vars(action)["complete"] = kind
