import shutil
import sys

import attrs
import pytest

from remotetrial.errors import MachineError, UnreachableError
from remotetrial.model.machine import Machine
from remotetrial.testing import simulated_hosts
from remotetrial.transport import boot, bootstrap
from tests.support.needs import need, pythons
from tests.support.sshd import dropbear, home_of, sshd
from tests.support.users import SYSTEM_PATH, real_user

STARTUP_FILES = {
    "bash": ".bashrc",
    "zsh": ".zshenv",
    "fish": ".config/fish/config.fish",
    "tcsh": ".cshrc",
}
NOISE = """
echo Welcome to the cluster
printf 'no newline \\033[1m\\377\\000'
seq 30000
sh -c 'echo quota exceeded >&2'
printf 'prompt> '
"""
ODD_WORD = 'it\'s a \\\\ "b" !! $HOME `x` (y) {z,w} ~ * é'


def need_system_python():
    need("python3", shutil.which("python3", path=SYSTEM_PATH), "install python3")


@pytest.fixture(scope="module", params=STARTUP_FILES)
def login_shell(request):
    """A real account with this login shell: its machine, and a way to write its start-up file."""
    shell = shutil.which(request.param)
    need("shells", shell, f"install {request.param}")
    need_system_python()
    with real_user(shell) as user, sshd(user=user) as server:
        yield server.machine(), lambda text: user.write(STARTUP_FILES[request.param], text)


@pytest.fixture(scope="module")
def odd_host(tmp_path_factory):
    """A host whose login shell is any script, and whose PATH starts empty but for `sh`."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "sh").symlink_to("/bin/sh")
    with simulated_hosts(1, 0, env={"SHELL": str(folder / "login"), "PATH": str(folder)}) as hosts:
        yield hosts[0], folder


@pytest.fixture
def logs_in_with(odd_host):
    machine, folder = odd_host

    def logs_in_with(script='exec sh "$@"', **programs):
        for old in folder.glob("python*"):
            old.unlink()
        for name, program in programs.items():
            (folder / name).symlink_to(program)
        (folder / "login").write_text(f"#!/bin/sh\n{script}\n")
        (folder / "login").chmod(0o755)
        return machine

    return logs_in_with


@pytest.fixture
def old_python():
    if not (found := pythons("3.6", "3.7", "2")):
        pytest.skip("needs a Python older than 3.8")
    return found[0]


# Moves the places that are searched by their full path.
SED = shutil.which("sed")
WITHOUT_SYSTEM_PYTHON = f"""exec sh -c "$(printf %s "$2" | {SED} 's# /[uo]# /no/#g')" """


async def test_noise_from_a_login_shell_never_reaches_the_channel(client, login_shell):
    machine, write_startup_file = login_shell
    write_startup_file(NOISE)
    channel = await boot(
        client.connector.transport(machine), b"sys.stdout.buffer.write(i.read(256))"
    )
    channel.write(bytes(range(256)))
    assert await client.output(channel) == bytes(range(256))
    assert await channel.ending() == (0, "quota exceeded")


@pytest.mark.parametrize("line", ["sh -c 'read answer'", "exec sh", "exec bash --norc"])
async def test_a_startup_file_may_read_a_line_or_start_another_shell(client, login_shell, line):
    machine, write_startup_file = login_shell
    write_startup_file(f"{line}\n")
    assert await client.reaches(machine)


@pytest.mark.parametrize(("line", "cause"), [("exec tmux", "starts tmux"), ("exec true", "`exec`")])
async def test_a_startup_file_that_ends_the_shell_is_named(client, login_shell, line, cause):
    need("shells", shutil.which("tmux", path=SYSTEM_PATH), "install tmux")
    machine, write_startup_file = login_shell
    file = write_startup_file(f"{line}\n")
    for each in (machine, attrs.evolve(machine, python="python3")):
        message = await client.failure(each)
        assert file.name in message and cause in message and "`python:" not in message
    in_other_shells = {
        ".cshrc": ("if ($?prompt)", f"if ($?prompt) {line}"),
        "config.fish": ("if status is-interactive", f"if status is-interactive; {line}; end"),
    }
    advice, mended = in_other_shells.get(file.name, ("case $- in *i*) ", None))
    assert advice in message
    write_startup_file((mended or f"{advice}{line} ;; esac") + "\n")
    assert await client.reaches(machine)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("exit", "probably runs `exit`"),
        ("echo Must be connected to a terminal.; exit 1", "starts screen"),
        ("echo '/u/.bashrc: line 9: exec: zsh: not found' >&2; exit 127", "file /u/.bashrc "),
    ],
)
async def test_a_startup_file_is_blamed_before_the_named_python(
    client, logs_in_with, script, words
):
    assert words in await client.failure(attrs.evolve(logs_in_with(script), python="python3"))


async def test_no_startup_file_is_blamed_for_a_barred_account_or_a_broken_python(
    client, logs_in_with
):
    barred = logs_in_with("echo This account is currently not available.; exit 1")
    assert "start-up" not in await client.failure(barred)
    message = await client.failure(attrs.evolve(logs_in_with(), python="/bin/false"))
    assert message.endswith("Check `python: /bin/false` and that this account may run commands.")


async def test_words_stay_words_in_every_login_shell(client, login_shell):
    machine, write_startup_file = login_shell
    write_startup_file("")
    transport = client.connector.transport(machine)
    wrap = ["env", f"WORD={ODD_WORD}"]
    assert await client.evaluate(transport, "os.environ['WORD']", wrap=wrap) == ODD_WORD


async def test_the_search_for_python_passes_every_login_shell(client, login_shell, monkeypatch):
    machine, write_startup_file = login_shell
    write_startup_file(NOISE)
    monkeypatch.setattr(bootstrap, "_script_for", lambda python: ("exit 127",))
    assert await client.reaches(machine)


async def test_dropbear_runs_a_large_program_on_several_channels(client, transport):
    need_system_python()
    with real_user() as user, dropbear(user) as server:
        user.write(".bashrc", NOISE)
        way = client.connector.transport(server.machine(transport=transport))
        source = (
            b"#" * 500_000 + b"\nimport os;print(os.getuid(), i.readline().strip());sys.exit(4)"
        )
        channels = [await boot(way, source) for _ in range(3)]
        for number, channel in enumerate(channels):
            channel.write(b"%d\n" % number)
            assert await client.output(channel) == b"%d b'%d'\n" % (user.uid, number)
            assert (await channel.ending())[0] == 4


async def test_a_startup_file_that_hangs_is_named(client, logs_in_with, monkeypatch):
    machine = logs_in_with("echo 'Update now? [y/n]'; while read line; do :; done")
    monkeypatch.setattr(bootstrap, "DEADLINE", 1.0)
    message = await client.failure(machine)
    assert ".bashrc" in message
    assert message.endswith("It printed:\n  Update now? [y/n]")


async def test_a_machine_that_once_started_python_is_tried_again_when_slow(
    client, logs_in_with, monkeypatch
):
    transport = client.connector.transport(logs_in_with(python3=sys.executable))
    assert await client.evaluate(transport, "1") == "1"
    logs_in_with("while read line; do :; done")
    monkeypatch.setattr(bootstrap, "DEADLINE", 0.2)
    with pytest.raises(UnreachableError, match="overloaded"):
        await boot(transport, b"")


async def test_python_is_found_under_another_name(client, logs_in_with):
    machine = logs_in_with(WITHOUT_SYSTEM_PYTHON, **{"python3.9": sys.executable})
    found = await client.evaluate(client.connector.transport(machine), "sys.executable")
    assert found.endswith("/python3.9")


async def test_an_old_python_is_passed_over_or_named(client, logs_in_with, old_python):
    machine = logs_in_with(WITHOUT_SYSTEM_PYTHON, python3=old_python, python=sys.executable)
    assert await client.reaches(machine)
    assert "is older than 3.8" in await client.failure(attrs.evolve(machine, python=old_python))


async def test_no_python_is_named(client, logs_in_with):
    message = await client.failure(logs_in_with(WITHOUT_SYSTEM_PYTHON))
    assert message.startswith("no Python 3.8 or later was found")


async def test_a_named_python_may_lie_anywhere_under_home(client, logs_in_with):
    machine = logs_in_with()
    (home_of(machine) / ODD_WORD).symlink_to(sys.executable)
    assert await client.reaches(attrs.evolve(machine, python=f"~/{ODD_WORD}"))


async def test_a_named_python_that_is_absent_is_not_replaced(client, logs_in_with):
    machine = attrs.evolve(logs_in_with(python3=sys.executable), python="/no/python")
    assert "`python: /no/python` cannot be run there" in await client.failure(machine)


async def test_a_control_character_cannot_split_the_command(client):
    assert "control character" in await client.failure(Machine(python="python3\ntrue"))


@pytest.mark.parametrize(
    ("script", "kind", "words"),
    [
        ("echo This account is locked.; exit 1", MachineError, "  This account is locked."),
        ("echo \"'exec' is not recognized as a command\" >&2; exit 1", MachineError, "Windows"),
        ("kill -9 $$", UnreachableError, "killed before Python started"),
    ],
)
async def test_a_login_shell_that_runs_nothing_is_explained(
    client, logs_in_with, script, kind, words
):
    assert words in await client.failure(logs_in_with(script), kind)


async def test_python_starts_isolated_from_the_folder_it_runs_in(client, logs_in_with):
    machine = logs_in_with(python3=sys.executable)
    (home_of(machine) / "json.py").write_text("raise SystemExit")
    way = client.connector.transport(machine)
    assert await client.evaluate(way, "__import__('json').dumps(sys.flags.no_site)") == "1"


async def test_a_windows_python_behind_a_posix_shell_is_refused(client, logs_in_with, tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f"#!/bin/sh\nshift; code=$1; shift\n"
        f'exec {sys.executable} -c "import sys; sys.platform = \'win32\'; $code" "$@"\n'
    )
    python.chmod(0o755)
    assert "inside WSL" in await client.failure(logs_in_with(WITHOUT_SYSTEM_PYTHON, python=python))
