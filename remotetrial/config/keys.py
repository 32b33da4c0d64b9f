"""The top-level keys. The reader, the Python keywords and the JSON Schema all come from these."""

from __future__ import annotations

from . import algorithms, machines, spaces, values
from .nodes import Node, quoted
from .sections import Key, Section
from .values import duration, integer, one_of, several

TRIAL = Section(
    Key("gpus", integer(0), "GPUs for a trial on each of its machines.", ("trialGpuNumber",)),
    Key("gpu_memory", values.size, "Memory reserved on each GPU. Trials are packed by it."),
    Key("cpus", integer(1), "Cores counted against the machine. It also sets thread limits."),
    Key("ranks", integer(1), "Processes on each machine."),
    Key("nodes", integer(1), "Machines for one trial."),
    Key("gpu_bind", one_of("all", "per-task", "off"), "Which GPUs each rank sees."),
    Key("timeout", duration, "The time after which a trial has failed.", ("maxTrialDuration",)),
    Key("retries", integer(0), "Further attempts after a trial's own failure."),
    Key("env", values.variables, "Extra variables. `${VARIABLE}` is read here and never stored."),
    Key(
        "metric_pattern",
        several(values.pattern),
        "Text to find in the output, with `{{name}}` for each number. Each match is a report.",
    ),
    Key(
        "metric_file",
        values.output_path,
        "JSON, CSV or TensorBoard files of reports, in the output folder. It may hold `*`.",
    ),
    Key("summary", one_of("last", "best"), "Which report is the value when none is final."),
    Key("artifacts", several(values.output_path), "Patterns of output files to bring back."),
)

ENVIRONMENT = Section(
    Key("code", values.local_folder, "The folder copied to each machine.", ("trialCodeDirectory",)),
    Key("ignore_files", several(values.word), "Files in `.gitignore` syntax: what not to copy."),
    Key("cwd", values.machine_folder, "A folder already on the machines. Nothing is copied."),
    Key("setup", values.shell_lines, "Shell lines run once for each environment."),
    Key("reuse", values.boolean, "Keep environments in a pool between trials."),
    Key("preload", values.modules, "Python modules imported once for each environment."),
)

SPACE = Key(
    "space",
    spaces.space,
    "Each parameter's values, a list of points, or a file that holds either.",
    ("searchSpace", "searchSpaceFile", "searchSpacePath"),
)

SEARCH = Section(
    SPACE,
    Key("search", algorithms.sampler, "The sampler: a name, or `{name, seed, option...}`."),
    Key("goal", one_of("maximize", "minimize"), "Whether higher or lower values are better."),
    Key("metric", values.word, "Which of the reported numbers counts."),
    Key("pruner", algorithms.pruner, "Stops poor trials early: a name, or `{name, option...}`."),
    Key("trials", integer(1), "Start no more after this many.", ("maxTrialNumber", "maxTrialNum")),
    Key(
        "duration",
        duration,
        "Start no more trials after this long.",
        ("maxExperimentDuration", "maxExecDuration"),
    ),
    Key("concurrency", integer(1), "Most trials at once.", ("trialConcurrency",)),
    Key("storage", values.storage_url, "An Optuna storage URL that mirrors the study."),
    Key("name", values.text, "A label for the run.", ("experimentName",)),
    Key("lost_after", duration, "How long a machine may be unreachable before its trials move."),
)

CONFIG = Section(
    Key("command", values.text, "A trial's shell command, with placeholders.", ("trialCommand",)),
    Key("compat", one_of("nni"), "Behave as NNI does. NNI's trial command implies it."),
    *TRIAL,
    *ENVIRONMENT,
    *SEARCH,
    Key("machines", machines.machines, "Where trials run: a list, or a file that holds one."),
    *machines.DEFAULTS,
    advice="The keys are listed in docs/config.md.",
)


def drop_copying_keys(nodes: dict[str, Node]) -> None:
    """If there is a `cwd`, beside which they mean nothing."""
    for name in ("code", "ignore_files") if "cwd" in nodes else ():
        if (node := nodes.pop(name, None)) and not node.source.stored:
            node.note(f"{quoted(node.key)} has no effect: nothing is copied when `cwd` is set.")
