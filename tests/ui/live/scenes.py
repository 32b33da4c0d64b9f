"""Made-up scenes, of any size."""

from remotetrial.model.status import GpuStatus, MachineStatus, TrialStatus
from remotetrial.ui.live.observer import Scene


def lab(machines, gpus=8, down=0, text="accuracy"):
    """GPU 0 of each machine is bob's, GPU 1 is free, and this run has the rest."""
    found, running = [], []
    for number in range(machines):
        name = f"gpu{number:02}"
        if number >= machines - down:
            found.append(MachineStatus(name, "unreachable", f"no answer in 10 s. {text}"))
            continue
        uses = [GpuStatus(0, "others", "bob"), GpuStatus(1, "free", "free")][:gpus]
        for index in range(2, gpus):
            trial = 1000 + len(running)
            uses.append(GpuStatus(index, "ours", f"trial {trial}"))
            about = {"machine": name, "gpus": [index], "seconds": 75, "step": 3, "value": 0.5}
            running.append(TrialStatus(number=trial, parameters={"lr": 0.1, text: text}, **about))
        found.append(MachineStatus(name, gpus=uses, trials=len(uses[2:])))
    return Scene(
        title=text,
        counts={"succeeded": 990, "failed": 10},
        total=5000,
        elapsed=4000,
        left=16000,
        best=TrialStatus(number=7, parameters={text: text}, value=0.975),
        machines=found,
        running=running,
        waiting=f"gpu00 GPU 0: in use by bob's process 4242 (python). {text}",
        failure=TrialStatus(
            number=9, parameters={}, machine="gpu01", reason=f"exit status 1: {text}"
        ),
    )
