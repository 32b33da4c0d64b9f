import subprocess
import time

from tests.support.sweeps import COMMAND


def test_a_slow_reader_gets_all_that_a_shell_printed_before_it_ended(project):
    project.config("true", gpus=0)
    project.run()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pipesize": 4096, "bufsize": 0}
    command = [COMMAND, "shell", project.run_dir, "0"]
    with subprocess.Popen(command, cwd=project.code, env=project.environ, **pipes) as shell:
        shell.stdin.write(b"seq 6000\n")
        shell.stdin.close()
        output = b""
        while piece := shell.stdout.read(4096):
            output += piece
            time.sleep(0.25)  # each piece takes as long as it would on a distant machine
    assert shell.returncode == 0
    assert b"\n5999\r\n6000\r\n" in output
