"""Functions as trials, from the Windows Python."""

import sys

import pytest

from tests.support.sshd import sshd
from tests.support.sweeps import as_keys

pytestmark = [pytest.mark.windows, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def machine():
    if sys.version_info[:2] != (3, 11):
        pytest.skip("a pickled function needs the Windows Python's version, 3.11, on the machine")
    with sshd() as server:
        yield as_keys(server.machine())


def test_functions_take_and_give_paths_in_the_machines_own_way(laptop, machine):
    laptop.write("data/set.txt", "read there")
    laptop.write("src/pkg/helper.py", "def twice(x):\n    return 2 * x\n")
    source = f"""
        import os, pathlib, sys
        from os import getcwd, path
        from os.path import join
        import remotetrial as rt

        sys.path.insert(0, "src/pkg")
        import helper

        def look(file):
            joined = join("a", "b"), path.join("a", "b"), os.path.join("a", "b")
            return file.read_text(), file, joined, getcwd()[0], sys.platform, helper.twice(2)

        with rt.Pool([{machine}], code=".") as pool, pool.executor() as executor:
            print(executor.submit(look, pathlib.Path("data", "set.txt")).result())
            search = pool.search(lambda x: (x - 2) ** 2, {{"x": [1, 2, 3]}}, goal="minimize")
            print(search.wait().best.parameters)
        try:
            rt.Pool()
        except rt.ConfigError as error:
            print(error)
    """
    looked, best, refusal = laptop.python(source).stdout.splitlines()
    paths = "PurePosixPath('data/set.txt'), ('a/b', 'a/b', 'a/b')"
    assert looked == f"('read there', {paths}, '/', 'linux', 4)"
    assert best == "{'x': 2}"
    assert "inside WSL" in refusal


def test_a_dispatcher_works_on_the_loop_that_jupyter_uses(laptop, machine):
    source = f"""
        import asyncio
        import remotetrial as rt

        async def main():
            async with rt.Dispatcher([{machine}], on_end="echo over> over.txt") as dispatcher:
                print((await dispatcher.submit(lambda x: x + 1, {{"x": 41}})).value)

        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())
        asyncio.run(main())
    """
    assert laptop.python(source).stdout.split() == ["42"]
    assert (laptop.code / "over.txt").read_text() == "over\n"
