"""A pool, which unlike the command stays up with nothing to do."""

import shlex

from setting import commands, idle_if_asked, work

import remotetrial

with remotetrial.Pool([remotetrial.Machine("gpu0", slots=work.slots)]) as pool:
    for trial in [pool.submit(shlex.join(argv), gpus=1) for argv in commands]:
        trial.result()
    idle_if_asked()
