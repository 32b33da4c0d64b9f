import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.model.wording import duration_text, size_text
from remotetrial.ui import text
from tests.ui.samples import HOSTILE, is_inert


@given(st.text(st.characters(max_codepoint=255)))
def test_no_control_character_gets_through(given_text):
    assert is_inert(text.one_line(given_text))
    assert "\n" not in text.one_line(given_text)
    assert is_inert(text.harmless(given_text).replace("\t", ""))


def test_a_cell_cannot_add_a_row_or_shift_a_column():
    first, second = text.table([[HOSTILE, "end"], ["plain", "end"]]).splitlines()
    assert first.index("end") == second.index("end")


def test_parameters_that_are_not_one_word_are_quoted():
    parameters = {"lr": 0.123456789, "a b": "c\nd", "on": True, "opt": "adam"}
    assert text.parameters_text(parameters) == r'lr=0.123457 "a b"="c\nd" on=true opt=adam'


@pytest.mark.parametrize(
    ("count", "shown"),
    [(0, "0 B"), (100, "100 B"), (1536, "1.5 KiB"), (24 << 30, "24 GiB"), (1 << 51, "2048 TiB")],
)
def test_sizes(count, shown):
    assert size_text(count) == shown


@pytest.mark.parametrize(
    ("seconds", "shown"), [(1.26, "1.3 s"), (42, "42 s"), (600, "10 min"), (3599, "1 h 0 min")]
)
def test_durations(seconds, shown):
    assert duration_text(seconds) == shown
