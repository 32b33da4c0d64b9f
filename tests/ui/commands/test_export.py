import csv
import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.ui.commands.export import cell
from tests.ui.samples import HOSTILE, TEXTS

FIELDS = "id number state parameters value metrics intermediate machine gpus started ended"


def test_json_has_every_trial_with_its_text_unchanged(ended):
    rows = ended.export()
    assert [row["parameters"]["text"] for row in rows] == TEXTS
    assert rows[0].keys() >= {*FIELDS.split(), "exit_code", "attempts", "reason"}
    assert (rows[4]["state"], rows[4]["exit_code"], rows[4]["attempts"]) == ("failed", 1, 1)
    assert datetime.fromisoformat(rows[0]["started"]).tzinfo == UTC


def test_csv_guards_formulas_and_leaves_negative_numbers(ended):
    rows = list(csv.DictReader(io.StringIO(ended.call("export", "--format", "csv").stdout)))
    texts = ["'=1+1", "-3", "'@SUM(A1)", 'a,"b"\nc', HOSTILE]
    assert [row["parameters.text"] for row in rows] == texts
    assert [float(row["value"]) for row in rows[:3]] == [-1.5, -0.5, -1.5]


@pytest.mark.parametrize(
    "text", ["=A1", "+A1", "-A1", "@A1", "\t1", "\r1", " =A1", "\n=A1", "-1+1", "-1\n", "\uff1dA1"]
)
def test_a_formula_gets_a_quote_mark(text):
    assert cell(text) == f"'{text}"


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_stays_one_even_when_it_is_text(number):
    assert float(cell(number)) == float(cell(str(number))) == float(number)


def test_other_values_are_json():
    assert [cell(each) for each in (None, True, ["=1"])] == ["", "true", '["=1"]']
