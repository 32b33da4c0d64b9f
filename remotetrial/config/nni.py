"""Rewrites the blocks of an NNI file, version 1 or 2, into our keys.

Keys that differ only by name are aliases in `keys.py` and `machines.py`.
"""

from __future__ import annotations

from collections.abc import Collection

from . import values
from .algorithms import BUDGET_SAMPLERS
from .machines import MACHINE
from .nni_tuners import TUNERS, Block
from .nodes import Node, Problem, fold, listed, quoted, repeated, unknown
from .sections import match_keys
from .settings import CONFIG, SEARCH

_BLOCKS = (
    *("tuner", "advisor", "assessor", "trainingService", "useAnnotation", "experimentType"),
    *("trial", "trainingServicePlatform", "machineList", "multiPhase"),
    *("localConfig", "remoteConfig", "hybridConfig"),
)
_IDLE = (
    *("nniManagerIp", "debug", "logLevel", "experimentWorkingDirectory", "tunerGpuIndices"),
    *("sharedStorage", "authorName", "description", "multiThread", "versionCheck", "logDir"),
    *("logCollection", "paiConfig", "paiYarnConfig", "amlConfig", "dlcConfig", "dltsConfig"),
    *("kubeflowConfig", "frameworkcontrollerConfig"),
)
NNI_KEYS = (*_BLOCKS, *_IDLE)

_OTHER_PLATFORMS = (
    *("openpai", "pai", "paiyarn", "aml", "dlc", "dlts", "adl"),
    *("kubeflow", "frameworkcontroller"),
)
_GPU_KEYS = {
    spelling: name
    for spelling, name in MACHINE.spellings.items()
    if name in ("trials_per_gpu", "use_active_gpu", "gpu_indices")
}
_SERVICE_TRIAL = {"trialCommand": "command", "trialCodeDirectory": "code", "trialGpuNumber": "gpus"}
_SERVICE = {
    **{name: name for name in ("platform", "machineList", "nniManagerIp", "debug")},
    **dict.fromkeys(("reuse", "reuseMode"), "reuse"),
    **_SERVICE_TRIAL,
    **_GPU_KEYS,
}
_V1_TRIAL = {"command": "command", "codeDir": "code", "gpuNum": "gpus"}
_V1_CLUSTER = ("cpuNum", "memoryMB", "image")


def match_top(root: Node) -> dict[str, Node]:
    """The file's top-level entries, under our names or those of NNI's blocks."""
    entries = {key: node for key, node in root.entries().items() if key != "$schema"}
    given = {fold(key): key for key, node in entries.items() if node.value is not None}
    if "searchspace" in given and "searchspacefile" in given:
        entries.pop(given["searchspace"]).note("`searchSpaceFile` wins over this, as in NNI.")
    for key in [key for key in entries if MACHINE.find(key) and not CONFIG.find(key)]:
        example = f"`machines: [{{host: local, {key}: ...}}]`"
        advice = "`machines: [gpu1]`" if MACHINE.find(key) == "host" else example
        entries.pop(key).complain(f"{quoted(key)} is a machine's key. Write {advice}.")
    spellings = {name: name for name in NNI_KEYS} | CONFIG.spellings
    return match_keys(root.holding(entries), spellings, CONFIG.advice)


class Translation:
    """An NNI file, rewritten in our keys.

    `nodes` holds our keys only. `replaced` are the keys that a `--set` is about to replace.
    What is wrong with a block does not matter once it is replaced, so that a refusal can name
    the `--set` that gets past it.
    """

    def __init__(self, root: Node, nodes: dict[str, Node], replaced: Collection[str]) -> None:
        self.nodes = {name: node for name, node in nodes.items() if name in CONFIG.keys}
        self.refused: set[str] = set()  # our keys whose absence has been explained already
        self.batch = False  # the space is in the Batch tuner's form
        self.local_platform = "machines" not in nodes and "machines" not in replaced
        self._theirs = {name: node for name, node in nodes.items() if name in NNI_KEYS}
        self._replaced = replaced
        self._idle: list[Node | None] = [self._theirs.get(name) for name in _IDLE]
        self._other_platform = False

        for step, keys in (
            (self._features, ("space",)),
            (self._services, ("machines",)),
            (self._v1_trial, ("command",)),
            (self._algorithms, ("search", "goal")),
        ):
            try:
                step()
            except Problem as problem:
                root.source.report.problems.append(problem)
                self.refused.update(keys)
        command = self.nodes.get("command")
        if command and fold(command.key) == "trialcommand":
            self.nodes.setdefault("compat", command.holding("nni"))
        if idle := dict.fromkeys(node.key for node in self._idle if node):
            Node(None, root.source).note(f"ignored, as only NNI needs it: {listed(idle)}.")

    def _put(self, name: str, node: Node) -> None:
        old = self.nodes.get(name)
        if old is None or old.source.rank < node.source.rank:
            self.nodes[name] = node
        elif old.source.rank == node.source.rank:
            node.source.report.problems.append(repeated(node, old))

    def _features(self) -> None:
        phases, kind = self._theirs.get("multiPhase"), self._theirs.get("experimentType")
        if phases and values.boolean(phases):
            phases.complain("`multiPhase` is not offered. Have each trial run one point.")
        if kind and fold(values.word(kind)) != "hpo":
            kind.complain(
                f"the experiment type {kind.shown} is not offered, only `hpo`. "
                "Write the architecture's options as nested choices in the search space."
            )
        if (annotation := self._theirs.get("useAnnotation")) and values.boolean(annotation):
            raise Problem(
                annotation,
                "annotations (`useAnnotation`) are not read, as in NNI 3.0. Write the space in "
                "a search space file, and call `nni.get_next_parameter()` in the script.",
            )

    def _v1_trial(self) -> None:
        trial = self._theirs.get("trial")
        if trial is None:
            return
        if not isinstance(trial.value, dict):
            raise trial.must_be("NNI's mapping with `command`", "Did you mean `trials`?")
        if self._other_platform:  # it has keys of its own, and may have the command one level down
            worker = trial.value.get("worker")
            entries = (worker.entries() if worker else {}) | trial.value
            trial = _only(trial.holding(entries), _V1_TRIAL)
        keys = match_keys(trial, _V1_TRIAL | {name: name for name in _V1_CLUSTER})
        self._idle += [keys.pop(name, None) for name in _V1_CLUSTER]
        for name, node in keys.items():
            self._put(name, node)
        if "command" in keys and not keys["command"].source.rank:
            self.nodes.setdefault("compat", trial.holding("nni"))

    def _services(self) -> None:
        place = self._theirs.get("trainingService")
        old = self._theirs.get("trainingServicePlatform") or self._theirs.get("machineList")
        if place and old:
            raise repeated(place, old)
        place = place or old or self._theirs.get("localConfig")
        if place is None:
            return
        blocks = place.items() if "trainingService" in self._theirs else self._v1_services(place)
        machines: list[Node] = []
        shared: dict[str, Node] = {}
        for block in blocks:
            keys = self._service(block)
            for name in keys.keys() & {"reuse", *_SERVICE_TRIAL.values()}:
                node = keys[name]
                if shared.setdefault(name, node).value != node.value:
                    node.complain(f"{quoted(node.key)} differs between services. Use one value.")
            if "machines" not in self._replaced:
                machines += self._machines(keys)
        for name, node in shared.items():
            if name not in self.nodes or not self.nodes[name].source.rank:
                self.nodes[name] = node  # as in NNI, it wins over the top level
        if machines or not blocks:
            self._put("machines", place.holding(machines))

    def _v1_services(self, place: Node) -> list[Node]:
        """Version 1 spreads a service over several top-level keys."""
        theirs = dict(self._theirs)
        implied = place.holding("remote" if "machineList" in theirs else "local")
        platforms = theirs.get("trainingServicePlatform", implied)
        if fold(values.word(platforms)) == "hybrid":
            config = theirs.pop("hybridConfig", place.holding({}))
            keys = match_keys(config, {"trainingServicePlatforms": "platforms"})
            platforms = keys.get("platforms", place.holding(["local", "remote"]))
        blocks = []
        for platform in platforms.items():
            name = fold(values.word(platform))
            block = {"platform": platform}
            if name in ("local", "remote") and f"{name}Config" in theirs:
                block |= theirs.pop(f"{name}Config").entries()
            if name == "remote" and "machineList" in theirs:
                block["machineList"] = theirs.pop("machineList")
            blocks.append(platform.holding(block))
        unused = ("localConfig", "remoteConfig", "hybridConfig", "machineList")
        for node in filter(None, map(theirs.get, unused)):
            node.note(f"{quoted(node.key)} is ignored: it belongs to another platform.")
        return blocks

    def _service(self, block: Node) -> dict[str, Node]:
        if not isinstance(block.value, dict):
            block = block.holding({"platform": block})
        keys = match_keys(_only(block, ["platform"]), _SERVICE)
        if "platform" not in keys:
            raise Problem(block, "this service has no `platform`. Add `local` or `remote`.")
        if fold(values.word(keys["platform"])) in _OTHER_PLATFORMS:
            self._other_platform = True
            block = _only(block, ["platform", *_SERVICE_TRIAL])
        keys = match_keys(block, _SERVICE)
        self._idle += [keys.get("nniManagerIp"), keys.get("debug")]
        return keys

    def _machines(self, keys: dict[str, Node]) -> list[Node]:
        platform = keys["platform"]
        name = fold(values.word(platform))
        gpu_keys = {key: node for key, node in keys.items() if key in _GPU_KEYS.values()}
        if name == "local":
            if unused := keys.get("machineList"):
                unused.note("`machineList` is ignored: it belongs to another platform.")
            return [platform.holding({"host": "local", **gpu_keys})]
        if name == "remote" and "machineList" in keys:
            return [_laid_over(gpu_keys, machine) for machine in keys["machineList"].items()] or [
                keys["machineList"].holding({})
            ]
        if name == "remote":
            platform.complain("the remote platform has no `machineList`. Add one.")
        elif name in _OTHER_PLATFORMS:
            platform.complain(
                f"the platform {platform.shown} is not offered, only `local` and `remote`. Run it "
                "on your own machines with `--set 'machines=[gpu1, gpu2]'`, or on this one with "
                "`--set machines=local`."
            )
        else:
            platform.complain(unknown("platform", values.word(platform), ("local", "remote")))
        return []

    def _algorithms(self) -> None:
        given = self._theirs.get("tuner"), self._theirs.get("advisor")
        if given[0] and given[1]:
            raise repeated(given[1], given[0])
        node = given[0] or given[1]
        tuner = Block(node, "tuner") if node else None
        node = self._theirs.get("assessor")
        assessor = Block(node, "assessor") if node else None
        builtin = TUNERS.get(tuner.name or "") if tuner else None
        if assessor and builtin and builtin.ours in BUDGET_SAMPLERS:
            assessor.node.note(f"`{builtin.ours}` ignores an assessor, as in NNI.")
            assessor = None
        self.batch = tuner is not None and tuner.name == "Batch"
        for name, block in (("search", tuner), ("pruner", assessor)):
            if block and name not in self._replaced and not block.only_sets_mode:
                self._idle += block.idle
                self.refused.add(name)
                with block.node.attempt():
                    self._put(name, block.translate())
                    self.refused.remove(name)
        if "pruner" in self._replaced:
            assessor = None
        self._goal([block for block in (tuner, assessor) if block])

    def _goal(self, blocks: list[Block]) -> None:
        """NNI has a direction for the tuner and one for the assessor. The tuner's comes first."""
        if blocks and blocks[0].role == "tuner" and blocks[0].mode:
            self._put("goal", blocks[0].mode)
        for block in blocks:
            mode = block.mode or block.default_goal
            if mode is None or "goal" in self._replaced:
                continue
            node = block.node.holding(mode)
            ours = self.nodes.setdefault("goal", node)
            goal = SEARCH.keys["goal"].kind(ours)
            if ours is node and not block.mode:
                node.note(f"the goal is to {goal}, as is {block.name}'s default in NNI.")
            elif block.role == "assessor" and SEARCH.keys["goal"].kind(node) != goal:
                node.note(f"the assessor follows the search's goal, which is to {goal}.")


def _only(block: Node, spellings: Collection[str]) -> Node:
    wanted = {fold(spelling) for spelling in spellings}
    return block.holding({k: node for k, node in block.entries().items() if fold(k) in wanted})


def _laid_over(defaults: dict[str, Node], machine: Node) -> Node:
    own = machine.value if isinstance(machine.value, dict) else {"host": machine}
    names = {MACHINE.find(spelling) for spelling in own}
    return machine.holding({k: node for k, node in defaults.items() if k not in names} | own)
