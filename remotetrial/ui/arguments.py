"""The command's grammar and help. `handler` names a function under `commands`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__

_RUN = "a run's id or folder"
_TRIAL = "a trial's number, or `best`"
_STATUSES = """\
exit status of run and resume:
  0    no trial failed
  3    some trials failed
  1    all failed, or no machine could be used
  2    a wrong call, a bad config, or a request that no machine can meet
  130  stopped by Ctrl-C, and ready to resume"""


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """A wrong call exits with status 2 and, where its aim can be told, the way to say it."""
    top, words = parser(), sys.argv[1:] if argv is None else argv
    if not words:
        top.exit(2, top.format_help())
    arguments, strays = top.parse_known_args(words)
    if strays:
        hint = f"See `remotetrial {words[0]} --help`."
        if "overrides" in arguments:
            hint = f"A key of the config is changed with --set, as in `--set trials=2`. {hint}"
        elif words[0] == "export":
            hint = "It prints to standard output: `remotetrial export --format csv > trials.csv`."
        top.exit(2, f"remotetrial: unrecognized arguments: {' '.join(strays)}\n{hint}\n")
    return arguments


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="remotetrial",
        description="Run training trials on the free GPUs of machines you reach by SSH.",
        epilog=f"example:\n  remotetrial run config.yml\n\n{_STATUSES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"remotetrial {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, does: str, example: str) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name,
            help=does,
            description=f"{does[0].upper()}{does[1:]}.",
            epilog=f"example:\n  remotetrial {name} {example}".rstrip(),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        added.set_defaults(handler=handler)
        return added

    each = command("init", "scaffolding:init", "write a short config to start from", "sweep.yml")
    starter = "default: config.yml"
    each.add_argument("file", nargs="?", default="config.yml", metavar="FILE", help=starter)

    each = command("run", "run:run", "run a config's trials", "config.yml --set trials=20")
    _config(each)
    each.add_argument("--dir", metavar="DIR", help="the run's folder")
    _flag(each, "--try", "run one trial and show its output live", dest="one_trial")
    _flag(each, "--simulate", "use SSH hosts on loopback with simulated GPUs")
    _flag(each, "--detach", "carry on in the background")

    each = command("check", "check:check", "print a config as it was understood", "config.yml")
    _config(each)
    _json(each)

    each = command("doctor", "doctor:doctor", "test each machine and name each fix", "config.yml")
    _config(each)

    each = command("gpus", "gpus:gpus", "list each GPU and who is on it", "config.yml local")
    places = "a config's path, or a host as ssh names it (default: local)"
    each.add_argument("places", nargs="*", metavar="CONFIG-or-HOST", help=places)
    _json(each)

    each = command("resume", "run:resume", "carry on with a run", "--set trials=200")
    _latest(each)
    _overrides(each)
    _flag(each, "--retry-failed", "run the failed trials again, on today's code")
    _flag(each, "--detach", "carry on in the background")

    each = command("stop", "control:stop", "stop a run, or one of its trials", "--trial 7")
    _latest(each)
    each.add_argument("--trial", type=int, metavar="N", help="cancel only this trial")

    each = command("set", "control:change", "change a live run", "k3x9f2ab concurrency=4")
    each.add_argument("run", metavar="RUN", help=_RUN)
    changeable = "concurrency, trials, duration, unattended or machines"
    each.add_argument("changes", nargs="*", metavar="KEY=VALUE", help=changeable)

    each = command("status", "status:status", "show how a run stands", "--json")
    _latest(each)
    _json(each)

    command("ls", "status:ls", "list the runs", "")

    each = command("logs", "logs:logs", "print a trial's output", "k3x9f2ab best")
    _trial(each)
    _flag(each, "-f", "keep printing until the trial ends", dest="follow")
    each.add_argument("--rank", type=int, default=0, metavar="N", help="the rank to show")

    each = command("export", "export:export", "print every trial", "--format csv > trials.csv")
    _latest(each)
    each.add_argument("--format", choices=("json", "csv"), default="json", help="default: json")

    each = command("fetch", "fetch:fetch", "bring a trial's files back", "k3x9f2ab best '*.pt'")
    _trial(each)
    pattern = "which files, in .gitignore syntax (default: all)"
    each.add_argument("pattern", nargs="?", metavar="PATTERN", help=pattern)

    each = command("report", "page:report", "write the run as one page", "-o ~/report.html")
    _latest(each)
    each.add_argument("-o", dest="output", required=True, metavar="FILE.html", help="where to")

    each = command("view", "page:view", "serve the run's page live, on loopback", "--port 8080")
    _latest(each)
    each.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")

    each = command("gc", "gc:gc", "remove ended runs' files from the machines", "--yes")
    each.add_argument("-y", "--yes", action="store_true", help="remove outputs without asking")

    command("schema", "scaffolding:schema", "print the config's JSON Schema", "> remotetrial.json")

    each = command(
        "completion", "scaffolding:completion", "print a shell's completion script", "bash"
    )
    each.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"), help="the shell")
    return top


def _flag(command: argparse.ArgumentParser, name: str, does: str, dest: str | None = None) -> None:
    command.add_argument(name, action="store_true", help=does, dest=dest)


def _json(command: argparse.ArgumentParser) -> None:
    _flag(command, "--json", "print JSON")


def _latest(command: argparse.ArgumentParser) -> None:
    command.add_argument("run", nargs="?", metavar="RUN", help=f"{_RUN} (default: the latest)")


def _trial(command: argparse.ArgumentParser) -> None:
    _latest(command)
    command.add_argument("trial", metavar="TRIAL", help=_TRIAL)


def _config(command: argparse.ArgumentParser) -> None:
    command.add_argument("config", metavar="CONFIG", help="a YAML or JSON file")
    _overrides(command)


def _overrides(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--set",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change a key of the config; may be repeated",
    )
