"""The command's grammar and help. `handler` names a function under `commands`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__

_RUN = "a run's id, name or folder"
_TRIAL = "a trial's number, or `best`"
_NEVER_RAN = 125  # lets a script tell our failure from one of the command's own
_TASKS = {
    "run one job": ("exec", "gpus"),
    "run a sweep": ("init", "check", "doctor", "run", "resume", "set", "release", "stop"),
    "follow runs": ("ls", "status", "watch", "wait", "logs", "view"),
    "look at results": ("results", "show", "export", "report", "fetch"),
    "try a trial again": ("shell", "rerun"),
    "tidy up": ("rm", "gc"),
    "set up an editor or a shell": ("schema", "completion"),
}
_COMMANDS = [name for names in _TASKS.values() for name in names]
_ELSEWHERE = {  # what other tools call it
    "list": "ls", "ps": "ls", "queue": "ls", "kill": "stop", "cancel": "stop", "submit": "exec",
    "launch": "exec", "delete": "rm", "remove": "rm", "tail": "logs", "ssh": "shell",
}  # fmt: skip
_STATUSES = """\
exit status of run, resume and wait:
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
    if words[0] not in _COMMANDS and not words[0].startswith("-"):
        top.exit(2, f"remotetrial: {words[0]!r} is no command. {_instead_of(words[0])}\n")
    wrong = _NEVER_RAN if words[0] == "exec" else 2
    try:
        arguments, strays = top.parse_known_args(words)
    except SystemExit as ending:
        sys.exit(wrong if ending.code else 0)
    if strays:
        hint = f"See `remotetrial {words[0]} --help`."
        if "overrides" in arguments:
            hint = f"A key of the config is changed with --set, as in `--set trials=2`. {hint}"
        elif words[0] == "export":
            hint = "It prints to standard output: `remotetrial export --format csv > trials.csv`."
        top.exit(wrong, f"remotetrial: unrecognized arguments: {' '.join(strays)}\n{hint}\n")
    return arguments


def _instead_of(word: str) -> str:
    from difflib import get_close_matches

    if word.endswith((".yml", ".yaml", ".json")):
        return f"Did you mean `remotetrial run {word}`?"
    known = {**{name: name for name in _COMMANDS}, **_ELSEWHERE}
    close = get_close_matches(word.lower(), known, n=1)
    return f"Did you mean `{known[close[0]]}`?" if close else "`remotetrial --help` lists them."


class _Top(argparse.ArgumentParser):
    """Its help lists the commands by task."""

    does: dict[str, str]

    def format_help(self) -> str:
        groups = (
            "\n".join([f"{task}:", *(f"  {name:<12}{self.does[name]}" for name in names)])
            for task, names in _TASKS.items()
        )
        return "\n\n".join(
            [self.format_usage().strip(), f"{self.description}", *groups, f"{self.epilog}\n"]
        )


def parser() -> argparse.ArgumentParser:
    examples = "remotetrial exec --on gpu1,gpu2 -- python train.py\n  remotetrial run config.yml"
    top = _Top(
        prog="remotetrial",
        description="Run training trials on the free GPUs of machines you reach by SSH.",
        epilog=f"examples:\n  {examples}\n  remotetrial COMMAND --help\n\n{_STATUSES}",
        allow_abbrev=False,
    )
    top.does = {}
    top.set_defaults(own_failure=None)
    top.add_argument("--version", action="version", version=f"remotetrial {__version__}")
    commands = top.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )

    def command(name: str, handler: str, does: str, example: str) -> argparse.ArgumentParser:
        top.does[name] = does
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

    example = "--on gpu1,gpu2 -- python train.py --lr 0.1"
    each = command("exec", "job:execute", "run one command on the first free GPU", example)
    each.description = (
        "Run one command on the first free GPU, in its own copy of this folder.\n"
        "~/.remotetrial/defaults.yml may hold keys of a config, such as `machines`, `setup`,\n"
        "`unattended` and `on_end`."
    )
    each.usage = "%(prog)s [options] -- COMMAND..."
    each.set_defaults(own_failure=_NEVER_RAN)
    hosts = "hosts with commas between, or a file (default: local)"
    each.add_argument("--on", metavar="MACHINES", help=hosts)
    each.add_argument("--gpus", metavar="N", help="default: 1 where there are GPUs")
    each.add_argument("--name", metavar="NAME", help="to use as RUN")
    _overrides(each)
    _flag(each, "--detach", "queue it, and print its id")
    words = "several words run as they are, and one word is a shell line"
    each.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help=words)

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
    places = "a config's path, or a host as ssh names it (default: those of exec)"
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
    each.add_argument("run", metavar="RUN", help=f"{_RUN} (default: the latest)")
    changeable = "concurrency, trials, duration, target, unattended, machines, or a machine's key"
    each.add_argument("changes", nargs="*", metavar="KEY=VALUE", help=changeable)

    example = "k3x9f2ab gpu1:0,2 --for 3h"
    each = command("release", "control:release", "give GPUs back, and pause their trials", example)
    _latest(each)
    each.add_argument("target", metavar="MACHINE[:GPUS]", help="a machine, or some of its GPUs")
    each.add_argument("--for", dest="time", metavar="TIME", help="default: until the run ends")
    _flag(each, "--when-done", "let their trials finish first")

    each = command("status", "status:status", "show how a run stands", "--json")
    _latest(each)
    _json(each)

    _json(command("ls", "listing:ls", "list the runs and the queued jobs", ""))

    _latest(command("watch", "watch:watch", "show a run live, or a job's output", "k3x9f2ab"))

    _latest(command("wait", "watch:wait", "wait for a run to end", "k3x9f2ab && echo done"))

    each = command("results", "results:results", "rank the points of runs", "adam sgd -n 5")
    _several(each)
    each.add_argument("-n", dest="most", type=int, metavar="N", help="how many to show")
    _json(each)

    each = command("show", "show:show", "print what ran: command, commit, packages", "k3x9f2ab 7")
    _trial(each, "the whole run")
    _json(each)

    does = "open a shell in a trial's folder and environment"
    _trial(command("shell", "shell:shell", does, "k3x9f2ab 7"))

    example = "k3x9f2ab best --set space.epochs=100"
    each = command("rerun", "run:rerun", "run one trial again, on the same code", example)
    each.description = "Run one trial again, on the same code. `--set code=.` takes today's."
    _trial(each)
    _overrides(each)
    _flag(each, "--continue", "start from a copy of its output folder", dest="continues")
    each.add_argument("--dir", metavar="DIR", help="the new run's folder")

    each = command("logs", "logs:logs", "print a trial's output", "k3x9f2ab best")
    _trial(each)
    _flag(each, "-f", "keep printing until the trial ends", dest="follow")
    each.add_argument("--rank", type=int, default=0, metavar="N", help="the rank to show")

    each = command("export", "export:export", "print every trial", "--format csv > trials.csv")
    _several(each)
    each.add_argument("--format", choices=("json", "csv"), default="json", help="default: json")

    each = command("fetch", "fetch:fetch", "bring a trial's files back", "k3x9f2ab best '*.pt'")
    _trial(each)
    pattern = "which files, in .gitignore syntax (default: all)"
    each.add_argument("pattern", nargs="?", metavar="PATTERN", help=pattern)
    each.add_argument("-o", dest="output", metavar="DIR", help="default: in the run's folder")

    each = command("report", "page:report", "write runs as one page", "-o ~/report.html")
    _several(each)
    each.add_argument("-o", dest="output", required=True, metavar="FILE.html", help="where to")

    each = command("view", "page:view", "serve runs as one live page, on loopback", "--port 8080")
    _several(each)
    each.add_argument("--port", type=int, default=0, metavar="N", help="default: any free port")

    each = command("rm", "remove:remove", "remove runs, here and on their machines", "k3x9f2ab")
    each.add_argument("runs", nargs="+", metavar="RUN", help=_RUN)
    each.add_argument("-y", "--yes", action="store_true", help="do not ask")

    each = command("gc", "gc:gc", "remove ended runs' files from the machines", "--yes")
    _several(each, "all")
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


def _several(command: argparse.ArgumentParser, default: str = "the latest") -> None:
    command.add_argument("runs", nargs="*", metavar="RUN", help=f"{_RUN} (default: {default})")


def _trial(command: argparse.ArgumentParser, default: str = "the only one") -> None:
    _latest(command)
    command.add_argument("trial", nargs="?", metavar="TRIAL", help=f"{_TRIAL} (default: {default})")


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
