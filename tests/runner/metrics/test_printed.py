"""Numbers in printed text: their spellings, patterns that catch them badly, and two streams."""

import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.runner.metrics.patterns import Pattern
from remotetrial.runner.metrics.printed import PrintedReader
from tests.support.metrics import Printed, problems, read, values

N = "([-+.0-9eE]+)"
FORMATS = ["{}", "{!r}", "{:.4f}", "{:12.3f}", "{:+.2f}", "{:e}", "{:.3E}", "{:g}", "{:_.2f}"]
WRAPPERS = [
    *["{}", "{}%", "tensor({})", "tensor({}, device='cuda:0')", "tensor([{}])", "np.float32({})"],
    *["tensor({}, device='cuda:1', grad_fn=<NllLossBackward0>)", "array({}, dtype=float32)"],
    *["Array({}, dtype=float32)", "tf.Tensor({}, shape=(), dtype=float32)", "'{}'", "[{}]"],
    *["<tf.Tensor: shape=(), dtype=float32, numpy={}>", "Decimal('{}')", "\x1b[1m{}\x1b[0m"],
]
ENDINGS = ["", "]", ",", ", lr=3", ".", ")", "}", " (best)", "|", "\r"]


def found(pattern, text, **keys):
    records = read(Printed(pattern, **keys), text.encode())
    return values(records), problems(records)


@given(st.floats(), *map(st.sampled_from, [FORMATS, WRAPPERS, ENDINGS]))
def test_a_placeholder_reads_every_spelling_back(number, form, wrapper, ending):
    digits = form.format(number)
    text = wrapper.format(digits if wrapper == "{}" else digits.strip())
    for pattern, after in (("acc={{acc}}", ending), ("acc={{acc}} next", " next")):
        [report], warnings = found(pattern, f"epoch 3 acc={text}{after}")
        assert (repr(float(report["acc"])), warnings) == (repr(float(digits)), [])


@given(
    st.floats(-1e12, 1e12),
    st.sampled_from([*FORMATS[:3], *FORMATS[4:], "{:,.2f}"]),
    st.sampled_from(
        [N, r"(\S+)", r"(-?\d(?:\.\d+)?)", r"([-.\d]+)", r".*(\d+)", r"\D*(\d+\.?\d*)"]
    ),
)
def test_a_plain_group_gives_the_whole_number_or_a_warning(number, form, group):
    text = form.format(number)
    numbers, warnings = found(f"acc={group}", f"acc=7\nacc={text}")
    assert numbers == [7, float(text.replace(",", ""))] or (numbers == [7] and warnings)


@pytest.mark.parametrize(
    ("group", "text", "number", "doubt"),
    [
        (N, "1,234.5", 1234.5, None),
        (N, "0,93", 0.93, None),
        (r".*(\d+)", "1_000.25", 1000.25, None),
        (r".*(\d+)", "1'234", 1234, None),
        (r".*(\d+)", "run_25", 25, None),
        (r"(\d(?:\.\d+)?)", "888.33", 888.33, None),
        ("([.0-9]+)", "9.5e-01", 0.95, None),
        ("([.0-9]+)", "5epochs", 5, None),
        (N, "5epochs", 5, None),
        (r"(\S+)", "0.8]", 0.8, None),
        (r"(\S+)", "tensor(0.93, device='cuda:0')", 0.93, None),
        (r"0\.(\d+)", "0.93", 93, None),
        (N, "3,0.5", 3, None),
        (N, "1,234,567", 1234567, None),
        (N, "1,234", 1234, "separates thousands"),
        ("{{value}}", "12,5", 12.5, "decimal point"),
        ("{{value}}", "1.2k", 1.2, "without its k"),
        ("{{value}}k", "1.2k", 1.2, None),
        ("{{value}}%", "93.2%", 93.2, None),
        ("{{value}}", "\N{MINUS SIGN}2", -2, None),
    ],
)
def test_numbers_that_used_to_be_cut(group, text, number, doubt):
    numbers, warnings = found(f"x={group}", f"x={text}")
    assert numbers == [number]
    assert [doubt in each for each in warnings] == ([True] if doubt else [])


@pytest.mark.parametrize("word", ["nan", "NaN", "-nan", "inf", "-inf", "Infinity"])
@pytest.mark.parametrize(
    "pattern", [f"loss={N}", r"loss=(\d+\.\d+)", r"(?<=loss=)[.\d]+", "loss={{value}}"]
)
def test_divergence_is_the_last_report(pattern, word):
    numbers, _ = found(pattern, f"loss=0.3\nloss={word}\nloss=information")
    assert numbers[0] == 0.3 and [math.isfinite(each) for each in numbers[1:]] == [False]


@pytest.mark.parametrize("late", ["tensor(0.2)", "None", " 0.2", "[0.2]"])
def test_a_last_number_that_the_pattern_cannot_read_is_a_warning(late):
    numbers, [warning] = found(f"loss={N}", f"loss=0.3\nloss={late}\ndone")
    assert numbers == [0.3] and f"loss={late}" in warning
    assert found(f"loss={N}", f"loss={late}\nloss=0.3") == ([0.3], [])


def test_names_steps_and_lists():
    reader = Printed("step {{step}}: train loss {{train}}, val loss {{ val/loss }}", "f1 {{f1}}")
    assert read(reader, b"step 1,000: train loss 1,234.5, val loss 2\nf1 3") == [
        {"value": {"train": 1234.5, "val/loss": 2}, "step": 1000},
        {"value": {"f1": 3}},
    ]
    assert found("{{a}},{{b}},{{c}}", "1,234,567")[0] == [{"a": 1, "b": 234, "c": 567}]
    assert found("val.*?{{x}}", "val f1: -0.5")[0] == [{"x": -0.5}]
    assert found(r"(?x) acc = (\S+)  # (a comment)", "acc=1")[0] == [1]


def test_a_placeholder_in_a_set_of_characters_is_refused():
    with pytest.raises(re.error, match="stands inside"):
        Pattern("[epoch {{step}}] loss={{loss}}")


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("val_loss=2 train_loss=1", "`train_loss` and `val_loss`"),
        ("rank 0 loss=2\nrank 1 loss=1", "`rank 0"),
    ],
)
def test_a_pattern_that_matches_two_things_says_so(text, named):
    assert named in found("loss={{loss}}", text)[1][0]
    assert found("loss={{loss}}", "val_loss=2\nval_loss=1")[1] == []


def test_doubts_about_other_metrics_are_left_out():
    text = "n=1,234 acc=0.5"
    assert found("n={{n}} acc={{acc}}", text, metric="acc")[1] == []
    assert found("n={{n}} acc={{acc}}", text, metric="n")[1] != []


def two_streams(*batches, summary="last"):
    reader = PrintedReader([f"acc={N}"], None, summary)
    records = [each for batch in batches for each in reader.feed(*batch)] + reader.close()
    return values(records), problems(records)


BAR, TEST = {"stderr": b"\r 9% train acc=0.5"}, {"stdout": b"test acc=0.9\n"}


def test_an_open_bar_counts_when_it_was_written_however_often_it_is_drawn_again():
    assert two_streams([BAR], [TEST]) == ([0.5, 0.9], [])
    assert two_streams([BAR], [TEST], [BAR], [{"stderr": b"\n"}]) == ([0.5, 0.9], [])
    assert two_streams([TEST], [BAR])[0] == [0.9, 0.5]
    assert two_streams([BAR], [TEST], [{"stderr": b"\racc=0.6"}]) == ([0.5, 0.9, 0.6], [])


def test_lines_that_come_together_are_ordered_by_the_stream_that_began():
    assert two_streams([BAR | TEST, "stderr"]) == ([0.5, 0.9], [])
    assert two_streams([BAR | TEST, "stdout"])[0] == [0.9, 0.5]


def test_an_unknown_order_is_a_warning_until_a_later_report_settles_it():
    unknown = [{"stderr": b"acc=0.4\nacc=0.5\n", **TEST}, "stderr"]
    numbers, [warning] = two_streams(unknown)
    assert numbers == [0.4, 0.5, 0.9] and "not known which came last" in warning
    assert two_streams(unknown, [TEST])[1] == two_streams(unknown, summary="best")[1] == []


@pytest.mark.parametrize(
    ("pattern", "text", "value", "is_doubted"),
    [
        (r"result,(\d+),", "result,95,120.5", 95, False),
        (r"acc.*(\d\.\d+)", "acc,3,100.93", 3100.93, True),
        (r"acc.*?(\d+\.\d+)", "acc ---0.93", 0.93, False),
        (r"(?<=(acc)=)(?P<a>\S+)", "acc=0.5", {"a": 0.5}, False),
        ("acc={{a}}", "acc=\u0130nf\nacc=1", {"a": 1}, False),
    ],
)
def test_a_number_is_not_widened_into_its_neighbours(pattern, text, value, is_doubted):
    reports, warnings = found(pattern, text)
    assert (reports, bool(warnings)) == ([value], is_doubted)


@pytest.mark.parametrize("last", ["    nan", "tensor(nan)", "tensor(inf, device='cuda:0')"])
def test_a_plain_group_reads_a_padded_or_wrapped_nan(last):
    assert not math.isfinite(found(f"loss={N}", f"loss=0.3\nloss={last}")[0][-1])


@pytest.mark.parametrize(
    ("text", "summary", "doubt"),
    [
        ("Train acc: 0.9\nVal acc: 0.5", "best", "`train` and `val`"),
        ("Val acc: 0.5\nTrain acc: 0.9", "last", "`train` and `val`"),
        ("Train acc: 0.9\nVal acc: 0.5", "last", None),
        ("[GPU0] acc: 0.8\n[GPU1] acc: 0.6", "last", r"begin it with `GPU0\b.*`"),
        ("gpu 30% acc: 0.8\ngpu 40% acc: 0.6", "last", None),
    ],
)
def test_lines_of_two_splits_or_processes_are_a_doubt(text, summary, doubt):
    reader = PrintedReader(["acc: {{a}}"], None, summary)
    warnings = problems(reader.feed({"stdout": text.encode()}) + reader.close())
    assert [doubt in each for each in warnings] == [True] * bool(doubt)


XGBOOST = "[4]\tvalidation_0-logloss:0.27505\tvalidation_1-logloss:0.61765"
LIGHTGBM = "[4]\ttraining's binary_logloss: 0.36971\tvalid_1's binary_logloss: 0.608838"
RICH = "Epoch 4/4  \u2501\u2501 10/10 0:00:00 533.97it/s v_num: 0.000"


@pytest.mark.parametrize(
    ("label", "text", "summary", "doubt"),
    [
        ("logloss:", XGBOOST, "best", "`validation_0-logloss` and `validation_1-logloss`"),
        ("validation_1-logloss:", XGBOOST, "best", None),
        ("binary_logloss:", LIGHTGBM, "best", "`training's binary_logloss` and `valid_1's"),
        ("acc:", "top1 acc: 0.7, top5 acc: 0.9", "last", "`top1 acc` and `top5 acc`"),
        (" acc:", "top1 acc: 0.7, top5 acc: 0.9", "last", "`top1 acc` and `top5 acc`"),
        ("loss:", "loss: 0.3 - val loss: 0.4", "best", "`loss` and `val loss`"),
        ("loss:", "loss: 0.3 - val loss: 0.4", "last", None),
        ("loss=", "epoch 1 loss=0.5 epoch 2 loss=0.4 loss=0.3", "best", None),
        ("val/acc:", f"{RICH} val/acc: 0.841", "best", "the last epoch's value"),
        ("val/acc:", f"{RICH}\n{' ' * 63}val/acc: 0.841", "best", "the last epoch's value"),
        ("val/acc:", f"{RICH} val/acc: 0.841", "last", None),
        ("val/acc:", f"{RICH} val/acc: 0.8\n{RICH} val/acc: 0.7", "best", None),
    ],
)
def test_a_frameworks_line_that_may_give_the_wrong_number_is_a_doubt(label, text, summary, doubt):
    reader = PrintedReader([label + "{{a}}"], None, summary)
    warnings = problems(reader.feed({"stdout": text.encode()}) + reader.close())
    assert [doubt in each for each in warnings] == [True] * bool(doubt)


def test_the_hint_about_ranks_works():
    assert found(r"GPU0\b.*acc: {{a}}", "[GPU0] acc: 0.8\n[GPU1] acc: 0.6") == ([{"a": 0.8}], [])
