"""The `machines` key: hosts, their keys, and the file that may hold them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import attrs

from ..model.machine import LOCAL, Machine, Slurm
from . import values
from .files import load
from .nodes import Node, Problem, fold, quoted
from .sections import Key, Section
from .shell_text import note_shell_slips
from .values import STRING, integer, kind, one_or_more

_ADDRESS = re.compile(
    r"""(?:ssh://)?
    (?:(?P<user>[^:/]+)@)?
    (?: \[(?P<bracketed>[\w:.%]+)\]
      | (?P<ipv6>[\da-fA-F]*:[\da-fA-F]*:[\w:.%]*)
      | (?P<host>\w[\w.+%-]*) )
    (?::(?P<port>\d+))?""",
    re.VERBOSE,
)
_FILE = r"^[^:]*/|^([a-z]:[/\\]|\.\.?\\)[^@]*$|\.(ya?ml|json)$"
_PORT = integer(1, 65535)


@kind(STRING)
def _address(node: Node) -> dict[str, Any]:
    text = values.word(node)
    if re.search(":.*@", text.removeprefix("ssh://")):
        raise Problem(node, "a host cannot hold a password. Give it as `password: ${VARIABLE}`.")
    match = _ADDRESS.fullmatch(text)
    if not match:
        raise node.must_be("`local`, an SSH alias or `user@host:port`")
    parts: dict[str, Any] = {"host": match["host"] or match["bracketed"] or match["ipv6"]}
    if match["user"]:
        parts["user"] = _user(node.named("user").holding(match["user"]))
    if match["port"]:
        parts["port"] = _PORT(node.named("port").holding(match["port"]))
    return parts


@kind(values.word.schema)
def _user(node: Node) -> str:
    name = values.word(node)
    if name.startswith("-") or not name.isprintable():
        raise node.must_be("a login name")
    return name


@kind({"anyOf": [STRING, one_or_more(integer(0).schema)]})
def _gpu_indices(node: Node) -> tuple[int, ...]:
    if isinstance(node.value, str):
        node = node.holding(values.word(node).strip("[]").replace(",", " ").split())
    indices: list[int] = []
    for item in node.items():
        span = re.fullmatch(r"(\d{1,3})-(\d{1,3})", str(item.value))
        if span and int(span[1]) <= int(span[2]):
            indices += range(int(span[1]), int(span[2]) + 1)
        else:
            indices.append(integer(0)(item))
    if not indices:
        raise node.must_be("GPU numbers, such as `[0, 1]`", "To use no GPU, set `gpus: 0`.")
    if len(set(indices)) < len(indices):
        raise Problem(
            node, f"{quoted(node.key)} names a GPU twice. To share one, set `trials_per_gpu`."
        )
    return tuple(indices)


@kind({"type": ["string", "integer"]})
def _slurm_time(node: Node) -> str:
    text = values.word(node)
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}|infinite|unlimited", text, re.IGNORECASE):
        raise node.must_be("a time as Slurm writes it, such as `90`, `2:00:00` or `1-12`")
    return text


@kind(one_or_more(STRING))
def _slurm_options(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, list):
        return values.each(node, values.text)
    try:
        return tuple(shlex.split(values.text(node)))
    except ValueError:
        raise node.must_be("a list of `sbatch` options, or a line with balanced quotes") from None


SLURM = Section(
    Key("partition", values.word, "The partition to submit to."),
    Key("account", values.word, "The account to charge."),
    Key("time", _slurm_time, "Each job's time limit, as Slurm writes it."),
    Key("gpus_per_job", integer(0), "GPUs in each job."),
    Key("cpus_per_job", integer(1), "Cores in each job."),
    Key("max_jobs", integer(1), "Most jobs at once."),
    Key("options", _slurm_options, "Further options for `sbatch`."),
)


@kind(SLURM.schema())
def _slurm(node: Node) -> Slurm:
    return Slurm(**SLURM.read(SLURM.match(node)))


DEFAULTS = Section(
    Key(
        "trials_per_gpu",
        integer(1),
        "The cap on one GPU.",
        ("maxTrialNumberPerGpu", "maxTrialNumPerGpu"),
    ),
    Key("use_active_gpu", values.boolean, "Also use GPUs on which other people compute."),
    Key("slots", integer(1), "Most trials at once on a machine."),
)
MACHINE = Section(
    Key("host", _address, "`local`, an SSH alias, or `user@host:port`.", ("ip",)),
    Key("user", _user, "The login name.", ("username",)),
    Key("port", _PORT, "The SSH port."),
    Key("key_file", values.local_file, "A private key.", ("sshKeyFile", "sshKeyPath")),
    Key("passphrase", values.secret, "The key's passphrase, or `${VARIABLE}`.", ("sshPassphrase",)),
    Key("password", values.secret, "The password, or `${VARIABLE}`.", ("passwd",)),
    *DEFAULTS,
    Key("gpu_indices", _gpu_indices, "Use only these GPUs, numbered as `nvidia-smi` does."),
    Key("leave_free", integer(0), "Idle GPUs to leave for other people."),
    Key("path", values.text, "Put before `PATH` for trials.", ("pythonPath",)),
    Key("setup", values.shell_lines, "Shell lines run before the top `setup`.", ("preCommand",)),
    Key("env", values.variables, "Variables laid over the top `env`."),
    Key("python", values.text, "The interpreter for the runner."),
    Key("cwd", values.any_folder, "A folder on this machine to run in. Nothing is copied."),
    Key("work_dir", values.any_folder, "Where code and outputs go."),
    Key("transport", values.one_of("asyncssh", "openssh"), "`openssh` uses your own `ssh`."),
    Key("container", values.one_of("docker", "podman", "apptainer"), "The engine for `image`."),
    Key("slurm", _slurm, "Makes this machine a Slurm login node."),
    advice="A machine's keys are listed in docs/reference/config.md.",
)


def with_defaults(machines: Iterable[Machine], defaults: Mapping[str, Any]) -> tuple[Machine, ...]:
    return tuple(
        attrs.evolve(each, **{k: v for k, v in defaults.items() if getattr(each, k) is None})
        for each in machines
    )


def as_mappings(node: Node) -> Node:
    """A list with one mapping for each machine, from any way of writing them."""
    if isinstance(node.value, str) and re.search(_FILE, node.value.lower()):
        node = load(values.local_path(node), node)
        if isinstance(node.value, dict) and [*map(fold, node.value)] == ["machines"]:
            [node] = node.value.values()
    if node.value is None or node.value == []:
        raise Problem(node, f"{quoted(node.key)} lists no machine. Add one, such as `local`.")
    items = values.comma_separated(node).items()
    return node.holding(
        [item if isinstance(item.value, dict) else item.holding({"host": item}) for item in items]
    )


def _machine(node: Node) -> Machine | None:
    nodes = MACHINE.match(node)
    for spelling, item in node.entries().items():
        if fold(spelling) == "slurm" and item.text == "":
            # Taken as left out, it would put the trials on the login node.
            item.complain("`slurm` has no value. Write `slurm: {}` for the cluster's defaults.")
    keys = MACHINE.read(nodes)
    if "setup" in keys:
        note_shell_slips(nodes["setup"])
    if "host" not in nodes:
        raise Problem(node, "this machine has no `host`. Add one; `local` is this machine.")
    if "host" not in keys:
        return None
    for name, value in keys.pop("host").items():
        if keys.setdefault(name, value) != value:
            raise Problem(nodes[name], f"`{name}` differs from the one in `host`. Keep one.")
    if keys["host"] == LOCAL and keys.keys() & {"user", "port"}:
        raise Problem(
            node, "`local` takes no user or port. To reach this machine by SSH, use `localhost`."
        )
    for name in keys.keys() & {"cwd", "work_dir"} if keys["host"] != LOCAL else ():
        values.machine_folder(nodes[name])
    if interpreter := re.fullmatch(r"(.+/bin)/python[\d.]*", keys.get("path", "")):
        keys["path"] = interpreter[1]
        nodes["path"].note(f"{quoted(nodes['path'].key)} names a program, so its folder is used.")
    return Machine(**keys)


@kind(one_or_more({"anyOf": [STRING, MACHINE.schema()]}))
def machines(node: Node) -> tuple[Machine, ...]:
    found: dict[tuple[str, str | None, int], Machine] = {}
    for item in as_mappings(node).items():
        with item.attempt():
            if machine := _machine(item):
                identity = (machine.host.lower(), machine.user, machine.port or 22)
                if found.setdefault(identity, machine) is not machine:
                    raise Problem(
                        item,
                        f"the machine {quoted(machine.name)} is listed twice. List it once; "
                        "`slots` and `trials_per_gpu` say how much of it to use.",
                    )
    return tuple(found.values())
