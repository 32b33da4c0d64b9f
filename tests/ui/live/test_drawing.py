import io
import re

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from remotetrial.ui.live.drawing import Painter
from tests.ui.live.scenes import lab
from tests.ui.samples import HOSTILE, is_inert


def paint(scene, width=80, height=22, encoding="utf-8"):
    lines = Painter(io.TextIOWrapper(io.BytesIO(), encoding)).paint(scene, width, height)
    return [re.sub(r"\x1b\[[0-9;]*m", "", line) for line in lines]


@settings(max_examples=200)
@given(
    machines=st.integers(0, 100),
    gpus=st.integers(0, 16),
    down=st.integers(0, 100),
    text=st.text() | st.sampled_from([HOSTILE, "学習率" * 40, "\udc80", "a " * 300]),
    width=st.integers(1, 200),
    height=st.integers(1, 60),
    encoding=st.sampled_from(["utf-8", "ascii"]),
)
def test_any_scene_fits_any_terminal(machines, gpus, down, text, width, height, encoding):
    lines = paint(lab(machines, gpus, down, text), width, height, encoding)
    assert len(lines) <= height
    assert all(cell_len(line) <= width and is_inert(line) for line in lines)
    assert "".join(lines).encode(encoding).decode(encoding) == "".join(lines)


def test_a_few_machines_show_who_is_on_each_gpu():
    screen = "\n".join(paint(lab(2, gpus=3, text="[red]x[/red]")))
    assert re.search(r"gpu01  GPU 0 bob +1 free +2 trial 1001\n", screen)
    assert re.search(r"1001  gpu01 +2 +1 min +3  0.5 +lr=0.1", screen)
    assert "1000/5000  1 h 7 min, about 4 h 27 min left" in screen
    assert "exit status 1: [red]x[/red]" in screen


@pytest.mark.parametrize("height", [22, 30, 50])
@pytest.mark.parametrize("down", [0, 3, 99, 100])
def test_of_a_hundred_machines_each_is_shown_or_counted(height, down):
    screen = "\n".join(paint(lab(100, down=down), height=height))
    shown = re.findall(r"gpu\d\d (?:o\.######| unreachable)", screen)
    assert len(shown) + int(re.search(r"and (\d+) more:", screen)[1]) == 100
    assert ("unreachable: no answer" in screen) == bool(down)
    assert all(part in screen for part in ("Best", "Waiting", "Failed", "100 machines"))
    rows = len(re.findall(r"(?m)^ 1\d{3}  gpu", screen))
    assert rows + sum(map(int, re.findall(r"and (\d+) more running", screen))) == (100 - down) * 6


def test_an_endless_search_has_no_bar_and_a_blocked_one_no_estimate():
    assert "1000 ended" in paint(attrs.evolve(lab(1), total=None))[1]
    assert "left" not in paint(attrs.evolve(lab(1), running=[]))[1]
