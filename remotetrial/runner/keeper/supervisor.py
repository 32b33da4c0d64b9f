"""One attempt inside its keeper, from the first process's start to the last one's end."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import shlex
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from .. import children, disk, files, layout, shell
from ..environment import variables
from ..environment.setup import Setup, limited
from ..loop import Loop, Timer
from ..wire import GRACE
from . import crashes, tree
from .crashes import ran_out_of_memory
from .launching import Launcher, Processes, start_on
from .output import Output
from .packages import Lister
from .pipes import Pipes
from .spares import Spares
from .workplace import Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol import Doubt, FromKeeper, Inherited, Launch, Outcome, Plan, SetUp, StopCause

_STRAGGLERS = 0.5  # lets `tee` and its like finish after the command itself
_SUSPENSE = 1.0  # for the TERM that ended the trial to reach the keeper as well
_VERSION = 12  # characters of a manifest's digest
_LONGEST_LINE = 100_000
_POLL = 0.1
_LONGEST_POLL = 0.5
_DURABLE_AFTER = 1.0  # a shorter trial is cheaper to run again than to fsync
_DEADLY = (-signal.SIGTERM, -signal.SIGKILL, 128 + signal.SIGTERM, 128 + signal.SIGKILL)


class Supervisor:
    """Runs one attempt, or one `setup`, and tells the runner how it ended."""

    def __init__(
        self,
        loop: Loop,
        plan: Plan,
        order: SetUp | Launch,
        leases: Sequence[int],
        spare: str,
        launcher: Launcher,
        spares: Spares,
        tell: Callable[[FromKeeper], None],
    ) -> None:
        self._loop = loop
        self._plan = plan
        self._order = order
        self._leases = leases
        self._launcher = launcher
        self._spares = spares
        self._tell = tell
        self._trial = order if order["op"] == "launch" else None
        self.only_setup = self._trial is None
        self._cwd = plan["cwd"]
        self._first_rank = self._trial["node"] * plan["ranks"] if self._trial else 0
        self._output = Output(order["files"], spare, plan["secrets"], plan["metric"])
        self._announced: dict[str, int] = {}
        self._pipes = Pipes(loop)
        self._processes = Processes(launcher, self._pipes)
        if image := plan.get("image"):
            from ..containers.launching import Containers

            self._processes = Containers(launcher, self._pipes, image, order)
        self._timers: dict[str, Timer] = {}
        self._ranks: dict[int, int] = {}  # by process id; -1 is the setup
        self._groups: list[int] = []
        self._saving: set[int] | None = None  # the scripts that were asked to save and end
        self._kill_at = math.inf
        self._doomed: set[int] | None = None  # who was sent TERM
        self._setup: Setup | None = None
        self._lister: Lister | None = None
        self._folder = Workplace(plan, self._trial)
        self._of_setup: set[int] = set()  # the processes that a trial's own `setup` left running
        self._warnings: list[str] = []
        self._outcome: Outcome = {"code": 0, "started": time.time(), "ended": 0, "sizes": {}}
        self._began = time.monotonic()
        self._has_lost_files = self._is_stuck = False

    def begin(self) -> None:
        self._launcher.new_oom_kills(unless_within=1.0)  # those so far were not of this trial
        self._later("poll", _POLL, self._tick)
        self._guarded(self._prepare)

    def _guarded(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            self._outcome.update({"code": None, "error": children.describe(error)})
            self._terminate()
            self.reap()

    def _prepare(self) -> None:
        plan, order = self._plan, self._order
        self._cwd = self._folder.make()
        os.chdir(self._cwd)
        if plan["setup"] is None:
            if plan.get("own_copy"):
                self._after_setup(plan)
            else:
                self._launch()
            return
        self._setup = setup = Setup(plan, self._cwd)
        env = {**setup.variables(), "REMOTETRIAL_SIGNAL_ID": order["signal"]}
        self._start(-1, setup.argv(), plan["shell"], env)
        self._arm_timeout()

    def _after_setup(self, result: Inherited) -> None:
        """For a trial with a `setup` or a copy of its own. Its plan becomes like a shared one's."""
        from ..environment import project

        plan = self._plan = {**self._plan, **result}
        plan["variables"] = variables.shared(plan)
        plan["unread"], warnings = project.check(plan, self._cwd)
        plan["warnings"] = plan["warnings"] + warnings
        self._of_setup = self._members()
        self._launch()

    def _launch(self) -> None:
        plan, order, common = self._plan, self._trial, self._plan["variables"]
        assert order is not None
        if self._folder.has_outputs and "again" in order:
            order = self._trial = {**order, **order["again"]}
        os.chdir(self._cwd)  # the keeper leaves it to make its socket again
        self._warnings += self._folder.hand_over()
        # Ranks on other machines may be making the same folders on a shared disk.
        make = self._spares.make if plan["nodes"] == 1 else layout.make_folder
        make(order["output"])
        make(order["signal_dir"])
        if len(order["params"]) > variables.LARGEST_PARAMS:
            with open(order["files"] + ".params", "w") as file:
                file.write(order["params"])
        for lease in self._leases:
            os.set_inheritable(lease, True)
        argv = [
            "".join(order["output"] if part is None else part for part in word)
            for word in order["argv"] or ()
        ]
        is_direct = self._processes.is_direct
        if plan["function"] and is_direct:
            argv[0] = plan["python"] or shell.default_python(common, ".") or argv[0]
        path = shell.which(argv[0], common) if argv and is_direct else None
        script = order["script"]
        if order["ending"] and os.path.basename(plan["shell"]) == "bash":
            log = order["files"] + ".failed"
            script = crashes.watched(script, log, ends_in_tee=order["ending"] == "tee")
        if not order["node"]:
            self._watch_metrics(order)
        self._outcome["started"] = time.time()
        line = shlex.join(argv) if argv else order["script"]
        code = plan["code"] and plan["code"][:_VERSION]
        self._outcome["ran"] = {"command": line[:_LONGEST_LINE], "folder": self._cwd, "code": code}
        if image := plan.get("image"):
            self._outcome["ran"]["image"] = image["digest"] or image["id"]
        for local in range(plan["ranks"]):
            env = variables.for_rank(plan, order, self._cwd, self._output.spare, local)
            rank = self._first_rank + local
            if path is not None:
                # If this fails, the shell runs a script that has no `#!`, or says why not.
                with contextlib.suppress(OSError):
                    self._start(rank, argv, path, env)
                    continue
            self._start(rank, [plan["shell"], "-c", script], plan["shell"], env)
        self._arm_timeout()
        if order.get("lists_packages") and "terminal" not in order and is_direct:
            self._lister = Lister(self._pipes, path, common)

    def _watch_metrics(self, order: Launch) -> None:
        """The readers load here, so that a runner whose trials have no use for them stays small."""
        plan = self._plan
        if plan["metric_pattern"]:
            from ..metrics.printed import PrintedReader

            patterns = plan["metric_pattern"]
            self._output.printed = PrintedReader(patterns, plan["metric"], plan["summary"])
        if plan["metric_file"]:
            from ..metrics.following import Follower

            is_empty = order["key"].endswith(".1") and not self._folder.may_hold_files
            since = None if is_empty else math.inf
            given, data = self._folder.given(), self._folder.data()
            self._output.follower = Follower(
                order["output"], plan["metric_file"], plan["metric"], since, given, data
            )

    def _arm_timeout(self) -> None:
        """A trial's own `setup` has the time limit too, and the command then gets all of it."""
        if "timeout" in self._timers:
            self._timers["timeout"].cancel()
        if timeout := (self._trial and self._trial.get("timeout")) or self._plan["timeout"]:
            self._later("timeout", timeout, lambda: self._time_out(timeout))

    def _time_out(self, seconds: float) -> None:
        self._outcome["timeout"] = seconds
        self.stop("timeout")

    def _start(self, rank: int, argv: list[str], path: str, env: Mapping[str, str]) -> None:
        terminal = self._trial.get("terminal") if self._trial and rank >= 0 else None
        processes = self._processes
        notes = processes.open_notes(self._setup.notes) if rank < 0 and self._setup else {}
        processes.has_terminal = bool(terminal)
        path, argv, env = processes.command(self._plan, argv, path, env, rank < 0)
        if terminal:
            with limited(self._plan["limits"]):
                self._ranks[start_on(terminal, path, argv, env)] = rank
            return
        first = max(rank, self._first_rank)
        suffix = f".rank{first}" if first else ""
        output, pipes = self._output, self._pipes
        if rank == 0 and output.printed:
            fds = dict(zip((1, 2), pipes.open_pair(output.log_and_search)))
        else:
            # A job's standard output is its command's alone, for pipes.
            out = "stderr" if rank < 0 and self._plan.get("is_job") else "stdout"
            fds = {
                1: pipes.open(lambda data: output.log(out + suffix, data)),
                2: pipes.open(lambda data: output.log("stderr" + suffix, data)),
            }
        fds.update(notes)
        try:
            with limited(self._plan["limits"]):
                pid = self._launcher.start(path, argv, env, fds)
        finally:
            children.close_fds(fds.values())
        self._ranks[pid] = rank
        self._groups.append(pid)

    def _later(self, name: str, delay: float, callback: Callable[[], object]) -> None:
        self._timers[name] = self._loop.call_later(delay, callback)

    def _tick(self) -> None:
        """Looks less often at a long trial, where nobody notices the delay."""
        pause = min(_LONGEST_POLL, max(_POLL, (time.monotonic() - self._began) / 50))
        self._later("poll", 0 if self.poll() else pause, self._tick)
        if self._were_files_removed():  # nothing that it writes can reach the dispatcher now
            self._terminate()

    def _were_files_removed(self) -> bool:
        try:
            if self._trial:
                os.stat(self._trial["files"] + ".state")
        except OSError as error:
            self._has_lost_files |= error.errno in (errno.ENOENT, errno.ESTALE)
        return self._has_lost_files

    def poll(self) -> bool:
        """Passes on what is new. Says whether the metrics file may hold more."""
        more = self._output.read_metrics()
        if self._output.sizes != self._announced:
            self.announce()
        return more

    def announce(self) -> None:
        self._announced = dict(self._output.sizes)
        self._tell({"op": "grew", "sizes": self._announced})

    def stop(self, why: StopCause) -> None:
        if self._ranks or (why == "evicted" and "suspense" in self._timers):
            self._outcome.setdefault("stopped", why)
        if self._doomed is None and self._saving is None and self._can_save(why):
            self._ask_to_save()
        elif self._saving is None:
            self._terminate()

    def _can_save(self, why: StopCause) -> bool:
        is_running = bool(self._ranks) and -1 not in self._ranks.values()
        return is_running and why != "evicted" and self._plan.get("resumable", False)

    def _ask_to_save(self) -> None:
        """TERM would kill a script's workers before it has saved, so only the script gets it."""
        from . import scripts

        self._saving, shells = scripts.find(self._processes.roots(self._ranks))
        tree.send(shells, signal.SIGSTOP)  # or they would take its exit for the end of its work
        tree.send(self._saving, signal.SIGTERM)
        tree.send(self._saving, signal.SIGCONT)
        self._kill_at = time.monotonic() + self._plan.get("grace", GRACE)
        self._await_saving()

    def _await_saving(self) -> None:
        is_saving = self._members() & (self._saving or set())
        if is_saving and time.monotonic() < self._kill_at:
            self._later("saving", _POLL, self._await_saving)
            return
        if is_saving:
            tree.send(is_saving, signal.SIGKILL)  # a second TERM would start another save
            text = "it was killed, since it had not ended in time after TERM. Raise `grace`."
            self._outcome["warnings"] = [("grace", text)]
        self._terminate()

    def _terminate(self) -> None:
        if self._doomed is None:
            self._doomed = self._processes.own() or set(self._ranks)  # a container may be starting
            tree.send(self._doomed, signal.SIGTERM)
            tree.send(self._doomed, signal.SIGCONT)  # a suspended process cannot act on TERM
            grace = min(self._plan.get("grace", GRACE), max(0, self._kill_at - time.monotonic()))
            self._later("kill", grace, self._kill)
            self._later("give up", grace + GRACE, self._give_up)

    def _kill(self) -> None:
        tree.send(self._members(), signal.SIGKILL)
        self._later("kill", _POLL, self._kill)

    def _give_up(self) -> None:
        """A process that waits for a hung disk or driver does not die even of KILL."""
        if not (stuck := sorted(self._members())):
            return
        self._is_stuck = True
        self._warnings.append(f"its process {stuck[0]} cannot be killed. A disk or a GPU may hang.")
        if self._ranks and self._outcome["code"] == 0:
            self._outcome["code"] = -signal.SIGKILL
        self._finish()

    def _members(self) -> set[int]:
        return self._processes.members(self._doomed or ())

    def reap(self) -> None:
        while not self._outcome["ended"]:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._childless()
                return
            if pid == 0:
                return
            if self._lister and pid == self._lister.pid:
                self._pipes.drain()
                self._output.note(self._lister.found())
            elif pid in self._ranks:
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self._exited(self._ranks.pop(pid), code)

    def _exited(self, rank: int, code: int) -> None:
        outcome, setup = self._outcome, self._setup if rank < 0 else None
        if setup:
            self._pipes.drain()
            tails = (tail for name, tail in self._output.tails.items() if "stderr" in name)
            errors = next(tails, b"").decode(errors="replace")
            code = 0 if setup.has_passed(code) else code
            if self._doomed is None and (error := setup.error(code, errors)):
                outcome["error"] = error
        if code and outcome["code"] == 0:
            outcome.update({"code": code, "rank": rank, "failed_at": time.time()})
            if "stopped" not in outcome and (code in _DEADLY or self._plan["in_slurm_job"]):
                self._later("suspense", _SUSPENSE, self._end_suspense)
            if self._ranks and self._saving is None:
                self._terminate()
        elif setup and self._doomed is None:
            if "error" in outcome:
                outcome["code"] = None
            elif self.only_setup:  # what it started lives as long as the environment
                self._tell({"op": "exported", "result": setup.result(errors)})
                return
            else:
                self._guarded(lambda: self._after_setup(setup.result(errors)))
        if not self._ranks and not outcome["ended"]:
            self._later("stragglers", _STRAGGLERS, self._end_stragglers)

    def _end_stragglers(self) -> None:
        if self._lister and self._lister.pid:  # it is no straggler of the trial's
            self._lister.kill()
            self._lister = None
            self._later("stragglers", _POLL, self._end_stragglers)
            return
        if self._doomed is None and self._outcome["code"] == 0:
            warning = crashes.left_running(self._processes.own() - self._of_setup)
            self._warnings += filter(None, [warning])
        self._terminate()

    def _end_suspense(self) -> None:
        del self._timers["suspense"]
        self.reap()

    def _childless(self) -> None:
        if not self._launcher.is_subreaper and self._has_orphans():
            self._later("orphans", _POLL, self.reap)
        elif "suspense" not in self._timers:
            self._finish()

    def _has_orphans(self) -> bool:
        if self._doomed is not None:
            return bool(self._members())
        for group in self._groups:
            with contextlib.suppress(OSError):
                os.killpg(group, 0)
                return True
        return False

    def _finish(self) -> None:
        plan, order, outcome, output = self._plan, self._trial, self._outcome, self._output
        self._processes.close(was_cut_short=self._doomed is not None)
        outcome["ended"] = time.time()
        children.close_fds(self._leases)
        for timer in self._timers.values():
            timer.cancel()
        self._pipes.close()
        output.close_logs()
        is_success = outcome["code"] == 0 and "stopped" not in outcome
        if order:
            self._look_for_doubts(order, is_success)
        durable = time.monotonic() - self._began > _DURABLE_AFTER
        output.close(durable=durable, was_cut_short=not is_success)
        doubts: list[Doubt] = [
            ("run", output.intake.redactor.excerpt(text)) for text in self._warnings
        ]
        if doubts := [*outcome.get("warnings", ()), *doubts, *output.intake.warnings]:
            outcome["warnings"] = doubts
        outcome["sizes"] = output.sizes
        if order and plan["function"]:
            for path in (order["files"] + ".result", output.spare + ".result"):
                with contextlib.suppress(OSError):
                    output.sizes["result"] = os.stat(path).st_size
                    outcome.update({"result_at": path} if path.startswith(output.spare) else {})
        if output.write_error:
            outcome["write_error"] = output.write_error
            outcome["unwritten"] = output.unwritten.decode()
        if outcome["code"]:
            self._explain_failure()
        self._blame_the_disk(is_success)
        self._folder.settle(outcome)
        if order and is_success and plan["needs_value"] and not output.intake.counted:
            outcome["files"] = files.likely_metric_files(order["output"])
        if order and (not is_success or plan.get("resumable")):
            with contextlib.suppress(OSError):
                outcome["has_outputs"] = bool(files.names(order["output"]))
        if order:
            self._tidy(order, was_brief=not durable)
            with contextlib.suppress(OSError):  # on a full disk the runner's memory has it
                layout.append_state(order["files"], {"outcome": outcome}, durable=durable)
        self._tell({"op": "ended", "outcome": outcome, "leaving": self._is_stuck})

    def _blame_the_disk(self, is_success: bool) -> None:
        """Such an attempt counts as lost, so it runs again without using up `retries`."""
        outcome, folder = self._outcome, os.path.dirname(self._order["files"])
        if self._were_files_removed():
            outcome.update({"code": None, "lost": True, "why": "its `work_dir` was removed"})
        elif not (is_success or "stopped" in outcome) and disk.is_full(folder):
            outcome.update({"code": None, "lost": True, "why": "the disk of `work_dir` was full"})

    def _look_for_doubts(self, order: Launch, is_success: bool) -> None:
        plan, output = self._plan, self._output
        hidden = crashes.failed_steps(order["files"] + ".failed") if order["ending"] else []
        self._warnings += plan["warnings"]
        if not is_success:
            return
        program = str(order["argv"][0][0]) if order["argv"] else ""
        has_shell = not os.path.basename(program).startswith("python")
        traceback = output.tracebacks.warning(has_shell=has_shell, reports=output.intake.counted)
        signs = [traceback, *crashes.killed_programs(output.tails if has_shell else {}), *hidden]
        self._warnings += [*filter(None, signs)][:1]
        if plan["unread"] and not (output.calls.has_read_parameters or order["node"]):
            name, names = plan["unread"][0], ", ".join(f"`{each}`" for each in plan["unread"][:5])
            self._warnings.append(
                f"the search varies {names}, but `command` does not pass that on, and the script "
                f"was not seen to read its parameters. Add {{{{{name}}}}} or {{{{flags}}}} to it."
            )

    def _explain_failure(self) -> None:
        outcome = self._outcome
        if any(map(ran_out_of_memory, self._output.tails.values())):
            outcome["gpu_oom"] = True
        if outcome["code"] in (-signal.SIGKILL, 128 + signal.SIGKILL):
            outcome["kernel_oom"] = self._launcher.new_oom_kills() > 0

    def _tidy(self, order: Launch, *, was_brief: bool) -> None:
        plan = self._plan
        if plan["nodes"] == 1:  # else other machines' ranks may still be using it
            if not self._spares.take(order["signal_dir"], order["files"]):
                layout.remove_tree(order["signal_dir"])
            if was_brief:  # a longer one may have been given up, and run again on this disk
                self._spares.take(order["output"], order["files"])
        if len(order["params"]) > variables.LARGEST_PARAMS:
            with contextlib.suppress(OSError):
                os.unlink(order["files"] + ".params")
