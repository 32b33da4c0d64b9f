"""Every message between the dispatcher, a runner and its keepers.

Messages are JSON objects, told apart by `op`. The dispatcher checks each one that it receives
against these types. Runners never import this module: only the type checker reads it for them.

A run of an earlier release may have left a runner in a Slurm job, and keepers anywhere. So `Sync`,
`Stop`, `Forget`, `Credit`, `Terminate`, `State` and all that runners and keepers send may only gain
optional fields. Any other change raises `wire.PROTOCOL`.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Code: TypeAlias = Literal[
    "changed",  # a file changed while it was read
    "timeout",  # a program took too long
    "setup",  # the user's `setup` failed
    "folder",  # no private folder can be made
    "python",  # no usable Python starts
    "foreign",  # a program that was sent lacks its system's libraries
    "hung",  # the disk of `work_dir` does not answer
    "full",  # the machine lacks room, memory or processes, which may pass
    "missing",  # files that were sent are gone, and must be sent again
]
"""The kinds of error that a caller may treat specially."""
StopCause: TypeAlias = Literal[
    "pruned",
    "cancelled",
    "timeout",
    "interrupted",
    "abandoned",
    "evicted",
    "another rank",
    "paused",
]
Sizes: TypeAlias = dict[str, int]  # bytes, by the name of a stream
Doubt: TypeAlias = Sequence[str]  # a warning: its source, then its text
Address: TypeAlias = tuple[str, int]


class Attach(TypedDict):
    """Says which runner is meant. It travels inside the loader, before any message."""

    role: Literal["host", "job", "step"]  # a plain login, a Slurm batch job, or a step inside one
    name: str  # of the runner
    run: str
    place: str  # names this machine's files, since `work_dir` may be shared
    work_dir: str
    outer_dir: NotRequired[str]  # the machine's own `work_dir`, if that is a scratch folder in it
    is_remote: bool
    epoch: list[int]  # of two callers, the runner serves the higher
    lineage: list[str]  # a mark for each dispatcher that this run folder has had; empty for a visit
    has_gres: NotRequired[bool]  # of a job: whether its cluster hands out GPUs
    linger: float  # seconds for which a runner with no trial waits for its dispatcher


# What trials are made of


class Image(TypedDict):
    """A container image on one machine, and how to run it there."""

    engine: str
    program: str  # the engine's path
    id: str  # for Apptainer, a path
    digest: str  # empty for a folder
    user: list[str]  # the options that make a container its user's
    mounts: list[str]
    scratch: str  # a private folder among them
    shell: str
    variables: dict[str, str]


class EnvironmentSpec(TypedDict):
    """A folder with its variables. Groups with the same `id` share one."""

    id: str
    code: str | None  # the digest of a manifest
    library: str  # the same, for the folder that trials import remotetrial from
    origin: str | None  # the copied folder, if it is on this machine
    cwd: str | None
    setup: str | None
    path: str | None
    env: dict[str, str]
    secrets: list[str]  # values to keep out of logs
    reuse: bool
    preload: Sequence[str]
    local: bool
    own_copy: NotRequired[bool]  # each attempt builds a copy from the stored files
    data: NotRequired[dict[str, str]]  # by a path in the copy, the one on the machine
    needs: NotRequired[list[str]]  # paths without which it must be made again
    image: NotRequired[Image]


class Settings(TypedDict):
    """What all trials of a group share. Most are config keys of the same name."""

    run: str
    env: dict[str, str]
    secrets: list[str]
    ranks: int
    nodes: int
    gpu_bind: str
    gpu_memory: int | None
    timeout: float | None
    metric_pattern: Sequence[str]
    metric_file: str | None
    metric: str | None
    summary: str
    needs_value: bool
    command: str | None  # of a search
    unpassed: list[str]  # parameters that vary, and that no placeholder passes
    function: bool
    python: str | None  # the interpreter for functions
    compat: bool
    resumable: NotRequired[bool]
    grace: NotRequired[float]
    is_job: NotRequired[bool]  # its one trial is trial 0 of `run`, which may not be the runner's
    start_from: NotRequired[str | None]  # a folder of which the output folder begins as a copy


class Command(TypedDict):
    script: str  # for a shell
    argv: Sequence[Sequence[str | None]] | None  # if it needs no shell; None is the output folder
    ending: str | None  # see `Template.ending`


class Work(Command):
    """What one trial runs."""

    group: int
    params: str  # as JSON
    again: NotRequired[Command]  # runs instead if the output folder is not empty
    parent: NotRequired[int]  # the trial of whose output folder an empty one becomes a copy
    objects: Sequence[str]  # the digests of a function and its arguments
    env: NotRequired[dict[str, str]]  # laid over its group's
    timeout: NotRequired[float]  # in place of its group's
    terminal: NotRequired[str]  # the path of the one on which it runs, in place of logs


class Slot(TypedDict):
    gpus: Sequence[str]  # UUIDs
    cap: int | None  # the most trials on each of them
    since: float | None  # when the trial began to wait
    memory: NotRequired[int]  # MiB on each, in place of its group's `gpu_memory`


class Origin(TypedDict):
    """What an attempt really ran."""

    command: str
    folder: str
    code: str | None  # the start of its manifest's digest
    image: NotRequired[str]  # its digest


class Outcome(TypedDict):
    """How an attempt ended on one machine."""

    code: int | None  # the exit status, negative for a signal; None if there is none
    ended: float
    sizes: Sizes
    started: NotRequired[float]
    ran: NotRequired[Origin]  # absent if the command never began
    outputs: NotRequired[list[str]]  # of a job: the first names in its output folder
    rank: NotRequired[int]  # the first to fail; -1 is `setup`
    failed_at: NotRequired[float]
    stopped: NotRequired[StopCause]
    pruned_at: NotRequired[int]  # the step, if its machine pruned it
    timeout: NotRequired[float]  # the one that it passed, which `resume` may have changed since
    error: NotRequired[str]  # why it could not start
    lost: NotRequired[bool]  # its processes vanished with their keeper, or their machine
    why: NotRequired[str]  # it was lost
    gpu_oom: NotRequired[bool]
    kernel_oom: NotRequired[bool]
    peak_mib: NotRequired[int | None]
    load: NotRequired[int]  # its share of its GPU's time, in percent
    shared: NotRequired[bool]  # another program was on its GPU
    strayed_to: NotRequired[list[int]]  # GPUs that it used without having been given them
    warnings: NotRequired[Sequence[Doubt]]
    has_outputs: NotRequired[bool]  # its output folder is not empty; said only if that may matter
    result_at: NotRequired[str]  # where a function put its result, if not in `work_dir`
    files: NotRequired[Sequence[str]]  # outputs that may hold the metric that it lacks
    wrote: NotRequired[str | None]  # a file in the shared copy of the code
    deleted: NotRequired[str]  # a file in its own copy, which is gone now
    write_error: NotRequired[str | None]
    unwritten: NotRequired[str]  # the reports that a full disk refused


class Entry(TypedDict, total=False):
    """One line of an attempt's `reports` stream.

    It has `value`, `problem`, `restart`, `ask` or `packages`.
    """

    value: Any  # a number, or numbers by name
    step: int
    final: bool
    source: str
    problem: str
    restart: str  # a source whose earlier reports are void
    ask: Any  # a function's question, which its `message` holds
    message: Any
    packages: dict[str, str]  # versions by name, from a group's first attempt on a machine
    python: str  # the path and version of the interpreter that has them


# From the dispatcher. These get no reply.


class Start(TypedDict):
    """With no `slot`, it waits in its `lane` for the slot of the next attempt that ends there."""

    op: Literal["start"]
    key: str  # the trial's number, a dot, and the attempt's
    lane: str  # its group's number, and "!" if it needs its GPUs to itself
    signal: str  # marks its processes, and names its signal folder
    work: Work
    slot: Slot | None
    retries: int  # further attempts that a machine with no dispatcher may start if this one fails
    is_guess: NotRequired[bool]  # its parameters may be replaced, so `Begun` says which ran


class Go(TypedDict):
    """Starts an attempt that `Hold` has booked."""

    op: Literal["go"]
    key: str
    master: Address


class ForAttempt(TypedDict):
    """`recall` takes back one that has not begun. `answer` has a function's answer as its blob.

    `follow` asks for the streams of a retry that the machine began by itself.
    """

    op: Literal["recall", "answer", "follow"]
    key: str


class Stop(TypedDict):
    op: Literal["stop"]
    key: str
    why: StopCause


class Forget(TypedDict):
    """The dispatcher has these attempts on its disk. The `finished` trials get no further one."""

    op: Literal["forget"]
    keys: list[str]
    finished: list[int]


class Credit(TypedDict):
    """Lets the runner send that many more bytes of streams."""

    op: Literal["credit"]
    bytes: int


class Put(TypedDict):
    """A piece of a stored file, which is the blob."""

    op: Literal["put"]
    digest: str
    offset: int
    last: bool
    folder: NotRequired[str]  # it is for this one, after `Stage`, or for `wire.DATA`


class Undefine(TypedDict):
    op: Literal["undefine"]
    group: int


class Watch(TypedDict):
    """While trials wait, the GPUs are read more often."""

    op: Literal["watch"]
    waiting: bool


class Claim(TypedDict):
    """Tells other runs that this one has waited for these GPUs."""

    op: Literal["claim"]
    gpus: Sequence[str]
    since: float | None
    needs: NotRequired[int]  # how many of them it must have at once


class PruneRule(TypedDict):
    """How to prune a group's trials without the dispatcher. Most fields are Optuna's options."""

    op: Literal["rule"]
    group: int
    kind: Literal["percentile", "threshold", "medianstop"]
    sign: int  # a value times this is a loss
    spares_step_0: bool
    warmup: int
    interval: int
    startup: int
    least: int
    percentile: float
    lower: float | None
    upper: float | None
    finished: int  # trials that gave a value
    known: list[tuple[int, int, list[float]]]  # a step, how many losses it has, and some, sorted


class Keys(TypedDict):
    """Types the blob on the terminal."""

    op: Literal["keys"]
    size: tuple[int, int]  # lines and columns


class Bare(TypedDict):
    """`probe` asks for a `Reading`. `nvml` has pynvml's source as its blob."""

    op: Literal["probe", "nvml", "close"]


Order: TypeAlias = (
    Start
    | Go
    | ForAttempt
    | Stop
    | Forget
    | Credit
    | Put
    | Undefine
    | Watch
    | Claim
    | Keys
    | Bare
    | PruneRule
)

# From the dispatcher. The link gives each an `id`, and each gets one `Reply`.


class Query(TypedDict):
    """A request with no fields.

    `ping` gives None, `room` the free bytes in `work_dir`, `survey` a `Survey`, and `logout`
    whether the machine would end the runner after its user has logged out. `stocktake` gives a
    `Stocktaking`. `terminal` opens one until the link ends, and gives its path. `screen` waits for
    its next output.
    """

    op: Literal["ping", "room", "survey", "logout", "stocktake", "terminal", "screen"]


Survey: TypeAlias = dict[str, dict[Literal["bytes", "outputs", "kept"], int]]  # by run


class Digests(TypedDict):
    """`missing` gives those that are absent or damaged. `stored` gives None, or else an error."""

    op: Literal["missing", "stored"]
    digests: list[str]


class Partial(TypedDict):
    """It gives the bytes that have come of each of these, by digest, if any have."""

    op: Literal["partial"]
    digests: list[str]
    folder: str | None  # as in `Put`


class Plant(TypedDict):
    """Makes the tree `kept/data/<manifest>`. It gives the digests that must be `Put` first.

    Its manifest is JSON: a list of folders, and one with each file's name, size and digest.
    """

    op: Literal["plant"]
    manifest: str


class GetImage(TypedDict):
    """It gives an `Image`."""

    op: Literal["image"]
    name: str
    engine: str | None
    path: str | None
    wants_gpus: bool
    log: str  # for `ReadSetup`


class Tools(TypedDict):
    """How to run uv on a machine."""

    uv: str  # the manifest of its tree
    path: str | None
    env: dict[str, str]
    image: Image | None


class FindPython(TypedDict):
    """It gives `FoundPython`."""

    op: Literal["python"]
    tools: Tools
    wanted: str  # such as `>=3.10`


class FoundPython(TypedDict):
    path: str
    version: str
    glibc: str  # its version; empty if there is none
    macos: str


class BuildVenv(TypedDict):
    """It gives `Built`."""

    op: Literal["venv"]
    tools: Tools
    key: str
    python: str
    lines: list[str] | None  # of a requirements file; None only asks if it is there


class Built(TypedDict):
    path: str | None


class Define(TypedDict):
    """Gets ready for a group's trials. It gives `Defined`."""

    op: Literal["define"]
    group: int
    environment: EnvironmentSpec
    settings: Settings
    program: str | None  # the first that the command runs
    fork: bool  # trials are to be forks of a warm interpreter


class Defined(TypedDict, total=False):
    """Nearly empty if each trial has a `setup` of its own, since little is known before."""

    program: str | None  # its path
    version: str | None  # of a function's Python
    disk: str  # for a resumable group: the same on machines that share `work_dir`
    warnings: list[str]
    cold: str | None  # why `preload` has no effect


class ReadSetup(TypedDict):
    """It gives the `SetupLog` of an environment."""

    op: Literal["setup_log"]
    environment: str


class SetupLog(TypedDict):
    is_running: bool
    lines: list[str]  # the last that it printed


class Sync(TypedDict):
    """Lists the open attempts, and how much of each has arrived. It gives `Begun` by key.

    The answer includes those `reserved` that have begun, and the machine's own retries of them all.
    The reserve keeps only the `reserved`.
    """

    op: Literal["sync"]
    attempts: dict[str, Sizes]
    reserved: NotRequired[list[str]]


class Begun(TypedDict, total=False):
    at: float
    gpus: Sequence[str]
    indices: Sequence[int | str]
    cap: int | None
    by_itself: bool  # the machine began it with no dispatcher
    params: str  # as JSON, if they were a guess


class Needs(TypedDict):
    """What each of a group's trials needs on this machine, and the limits on starting them."""

    group: int
    gpus: int
    memory: int  # MiB on each GPU, or 0
    cap: NotRequired[int | None]  # the most trials on each GPU
    cpus: int  # or 0
    by_cores: bool  # the machine takes one such trial for each core
    share: int | None  # of the group's `concurrency`; 0 if its trials need the dispatcher
    until: float | None  # when its `duration` is over, by this machine's clock
    needs_value: bool  # a trial that gives none counts as failing


class Terms(TypedDict):
    """What the machine may do without the dispatcher. Groups that it leaves out lose their orders.

    It gives None. Most fields are the machine's keys of the same name.
    """

    op: Literal["terms"]
    seconds: float  # `unattended`
    share: int | None  # of the run's `concurrency`
    slots: int | None
    cores: int
    trials_per_gpu: int | None
    use_active_gpu: bool
    leave_free: int
    gpu_indices: Sequence[int] | None
    barred: list[str]  # UUIDs
    groups: list[Needs]


class Stock(TypedDict):
    """Adds to the reserve, or replaces a trial's order there. It gives None."""

    op: Literal["stock"]
    orders: list[Start]


class Withdraw(TypedDict):
    """Takes trials out of the reserve, as does a `Start` for one of them. It gives None."""

    op: Literal["withdraw"]
    trials: list[int]


class Stocktaking(TypedDict):
    trials: list[int]  # in the reserve
    failures: int  # in a row, if so many have stopped it since the last look; or else 0


class Hold(TypedDict):
    """Books one machine's part of a trial, until `go` or `recall`. It gives `Held`."""

    op: Literal["hold"]
    start: Start
    node: int
    greet: bool  # answer on the port, so that the others can try `Reach`


class Held(TypedDict, total=False):
    """With no `port` key, nothing was booked."""

    port: int | None
    addresses: list[str]
    trouble: str | None
    lacks_files: bool  # as in `Returned`


class Reach(TypedDict):
    """It gives the first address at which `token` is the answer, or an empty text."""

    op: Literal["reach"]
    addresses: list[str]
    port: int
    token: str


class ListFiles(TypedDict):
    """It gives the `Listing` of a trial's output folder."""

    op: Literal["list"]
    trial: int
    key: NotRequired[str]  # an attempt, whose files must not have been removed


Version: TypeAlias = list[int]  # a file's size, inode, and time of change
Listing: TypeAlias = list[tuple[str, int, Version]]
"""Each file's name, mode and version.

An entry with no version is no file to read. With a link's mode it leads to a folder outside the
listed one, and otherwise it could not be read.
"""


class ReadFile(TypedDict):
    """It gives `size` bytes of an output file, unless that has `changed`."""

    op: Literal["read"]
    trial: int
    path: str
    offset: int
    size: NotRequired[int]  # `read_all` fills it in
    version: Version
    folder: NotRequired[str]  # in place of the trial's


Packed: TypeAlias = list[tuple[str, str, int, str, Version]]  # as in a manifest, and the version


class OfFolder(TypedDict):
    """`pack` gives an output folder as `Packed`. `discard` removes one, and gives None."""

    op: Literal["pack", "discard"]
    folder: str  # here and below, its path under `runs`


class Stage(TypedDict):
    """Gets ready for a folder's files. It gives the digests of those that must be `Put`."""

    op: Literal["stage"]
    folder: str
    digests: list[str]


class Unpack(TypedDict):
    """Makes the folder from those files, in place of any that is there. It gives None."""

    op: Literal["unpack"]
    folder: str
    packed: Packed


class ReadMetrics(TypedDict):
    """Reads the metric files of a trial that has ended. It gives `MetricsRead`."""

    op: Literal["reread"]
    trial: int
    wanted: str
    metric: str | None
    secrets: list[str]
    since: float  # older files are an earlier attempt's
    was_cut_short: bool


class MetricsRead(TypedDict):
    reports: str  # lines of `Entry`
    warnings: Sequence[Doubt]
    files: list[str]
    has_outputs: bool
    has_value: bool


class TimeImports(TypedDict):
    """It gives the seconds that each of a script's imports takes."""

    op: Literal["imports"]
    group: int
    argv: list[str]
    patience: float


class Collect(TypedDict):
    """Removes the runs `whole`, and all but the outputs of `partly`. It gives the bytes freed."""

    op: Literal["collect"]
    whole: list[str]
    partly: list[str]
    kept: NotRequired[Literal[True]]  # also what only those runs used of the machine's `kept`


class RunProgram(TypedDict):
    """Runs a short program in the home folder. It gives `Ran`."""

    op: Literal["run"]
    argv: Sequence[str]
    input: str
    timeout: float


class Ran(TypedDict):
    status: int
    output: str
    errors: str


Request: TypeAlias = (
    Query
    | Digests
    | Partial
    | Plant
    | GetImage
    | FindPython
    | BuildVenv
    | Define
    | ReadSetup
    | Sync
    | Terms
    | Stock
    | Withdraw
    | Hold
    | Reach
    | ListFiles
    | ReadFile
    | OfFolder
    | Stage
    | Unpack
    | ReadMetrics
    | TimeImports
    | Collect
    | RunProgram
)

# From the runner


class Hello(TypedDict):
    op: Literal["hello"]
    protocol: NotRequired[int]  # absent in protocol 1
    pid: int
    time: float
    cores: int
    python: str
    python_version: str
    work_dir: str
    sockets: str
    network: str  # the same for runners that share their loopback address
    in_slurm_job: NotRequired[bool]
    kept: NotRequired[str]  # the folder of what outlives runs
    system: NotRequired[list[str]]  # as `sys.platform` and `platform.machine` name it


class Reply(TypedDict):
    """With neither `value` nor `error`, the blob is the value."""

    op: Literal["reply"]
    id: int
    value: NotRequired[Any]
    error: NotRequired[str | None]
    code: NotRequired[Code | None]


class Fault(TypedDict):
    """An error that answers no request. In place of `Hello`, it says why there is no runner."""

    op: Literal["fault"]
    text: str
    code: NotRequired[Code | None]


class Reading(TypedDict):
    op: Literal["gpus"]
    gpus: list[dict[str, Any]] | None  # the fields of `model.gpus.Gpu`; None while the probe fails
    error: str | None
    hopeless: bool  # the probe has never worked, and keeps failing


class NeedNvml(TypedDict):
    op: Literal["need_nvml"]


class Began(TypedDict):
    op: Literal["began"]
    key: str
    at: float


class Returned(TypedDict):
    """The attempt did not begin. With no `trouble`, its slot was simply gone."""

    op: Literal["returned"]
    key: str
    trouble: NotRequired[str | None]
    lacks_files: NotRequired[bool]  # its group must be defined again, and all its files sent


class Data(TypedDict):
    """The blob is the next piece of a stream."""

    op: Literal["data"]
    key: str
    stream: str


class Ended(TypedDict):
    op: Literal["ended"]
    key: str
    outcome: Outcome
    shipped: bool  # or else `Shipped` follows
    next: str | None  # the attempt that took over its slot


class Shipped(TypedDict):
    """All of an ended attempt's streams have been sent."""

    op: Literal["shipped"]
    key: str


AttemptNews: TypeAlias = Began | Returned | Data | Ended | Shipped
News: TypeAlias = AttemptNews | Reading | NeedNvml | Fault
FromRunner: TypeAlias = News | Hello | Reply

# Between a runner and its keepers


class Inherited(TypedDict):
    """What `setup` leaves to trials."""

    variables: dict[str, str]
    extended: dict[str, str]  # the config's variables that it built on, as in `export D=/a:$D`
    limits: dict[str, str]  # by `ulimit`'s flag, and `umask`
    warnings: list[str]


class Plan(Settings, Inherited):
    """How to run a group's trials. It holds until the keeper gets another."""

    op: Literal["plan"]
    unread: list[str]  # the `unpassed` parameters, if no source file seems to read them
    code: str | None
    cwd: str
    fresh_copy: bool  # each trial gets its own copy of `cwd`
    own_copy: NotRequired[bool]  # the same, but built from `objects`, with `origin` as in its spec
    origin: NotRequired[str | None]
    setup: str | None  # what is still to run first
    path: str
    library: str
    objects: str
    local: bool
    shell: str
    in_slurm_job: bool
    image: NotRequired[Image | None]
    data: NotRequired[dict[str, str]]


class SetUp(TypedDict):
    """Runs only the plan's `setup`, and keeps what that leaves running."""

    op: Literal["set_up"]
    files: str  # the start of the names of its logs
    signal: str


class Launch(Work):
    op: Literal["launch"]
    key: str
    files: str
    signal: str
    output: str
    signal_dir: str
    node: int
    master: Address | None
    cuda: list[str]
    nvidia: list[str]
    uuids: NotRequired[list[str]]
    sharing: bool
    watch: int | None  # look for files in the shared copy that are newer than this
    lists_packages: NotRequired[bool]


class Terminate(TypedDict):
    op: Literal["stop"]
    why: StopCause


class Grew(TypedDict):
    op: Literal["grew"]
    sizes: Sizes


class Exported(TypedDict):
    op: Literal["exported"]
    result: Inherited


class Finished(TypedDict):
    op: Literal["ended"]
    outcome: Outcome
    leaving: bool  # the keeper takes no further work


ToKeeper: TypeAlias = Plan | SetUp | Launch | Terminate
FromKeeper: TypeAlias = Grew | Exported | Finished


class State(Begun, total=False):
    """An attempt's state file. The runner writes the first line, and the keeper the `outcome`."""

    keeper: int
    boot: str
    lane: str
    signal: str
    nodes: int
    job: str  # the run that has its output folder
    engine: str  # the program that can remove its containers
    outcome: Outcome
