import json
import math
import os
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.runner.metrics import calls, printed, tables
from remotetrial.runner.metrics.calls import CallReader
from remotetrial.runner.metrics.lines import MAX_LINE
from remotetrial.runner.metrics.reports import MAX_PROBLEMS
from tests.support.metrics import Printed, read, read_file


def assert_sound(reports):
    assert sum("problem" in report for report in reports) <= MAX_PROBLEMS
    for report in reports:
        json.dumps(report, ensure_ascii=False).encode()
        if "problem" in report:
            assert list(report) == ["problem"] and len(report["problem"]) < 500
            continue
        assert report.keys() <= {"value", "step", "final"} and type(report.get("step", 0)) is int
        value = report["value"]
        numbers = value.values() if isinstance(value, dict) else [value]
        assert {int, float} & set(map(type, numbers))


PIECES = [
    *[b"\n", b"\n", b"\r", b"{", b"}", b"[", b"]", b",", b";", b'"', b" ", b"\0", b"\xff\xfe"],
    *[b'{"value":', b'"step":', b"step", b"1", b"0.5", b"NaN", b"true", b'"\\ud800"', b"9" * 400],
    *[b'{"value":1}\n', b"acc=", b"ACC=", b"\x1b[1m", b"\x1b", "é".encode()],
]
noise = st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=40).map(b"".join)


@pytest.mark.parametrize("make", [CallReader, lambda: Printed(r"acc=(\S*)")])
@given(data=noise, size=st.integers(1, 9))
def test_any_bytes_give_the_same_sound_reports_however_they_are_cut(make, data, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calls, "MAX_LINE", 30)
        patch.setattr(printed, "MAX_OUTPUT_LINE", 30)
        whole, cut = read(make(), data), read(make(), data, size)
    assert_sound(whole)
    assert repr(whole) == repr(cut)


@given(data=noise)
def test_any_file_gives_sound_reports(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "noise"
    path.write_bytes(data)
    reports = read_file(path)
    assert reports
    assert_sound(reports)


@pytest.mark.parametrize(
    ("reader", "line"), [(CallReader(), b'{"value": 2}'), (Printed("x=(.)"), b"x=2")]
)
def test_an_endless_line_takes_bounded_memory_and_harms_no_other(reader, line):
    piece, reports = b"x" * 65536, []
    tracemalloc.start()
    try:
        for _ in range(500):
            reports += reader.feed(piece)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * MAX_LINE
    reports += read(reader, b"x\n" + line)
    assert [" over " in each["problem"] for each in reports if "problem" in each] == [True]
    assert [each for each in reports if "value" in each] == [{"value": 2}]


@pytest.mark.parametrize(
    ("line", "report"),
    [
        (
            '\ufeff{"value": 1, "step": 2.0, "final": true}\r',
            {"value": 1, "step": 2, "final": True},
        ),
        ('{"value": NaN, "final": false, "step": null}', {"value": math.nan}),
        ('{"value": 1%s}' % ("0" * 400), {"value": math.inf}),
        (
            '{"value": {"a": 1, "b": [null], "step": 3}}',
            {"value": {"a": 1, "b": [None], "step": 3}},
        ),
        ('{"value": 1, "epoch": 3}', {"value": {"epoch": 3, "default": 1}}),
        ('{"loss": -Infinity, "step": 3}', {"value": {"loss": -math.inf}, "step": 3}),
        ("0.5", {"value": 0.5}),
        ('{"ask": 1, "message": [1], "step": "x"}', {"ask": 1, "message": [1]}),
    ],
    ids=range(8),
)
def test_lines(line, report):
    assert repr(read(CallReader(), line.encode())) == repr([report])


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ('{"value": 0.', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ('{"a": 1, "b": %s}' % ("[" * 40 + "]" * 40), "nested"),
        ('{"value": "0.9"}', "expected a number, but got '0.9'"),
        ('{"value": {"a": null}}', "expected a number"),
        ("[1, 2]", "expected a number"),
    ],
    ids=range(6),
)
def test_a_broken_line_is_named_and_reading_goes_on(line, why):
    problem, report = read(CallReader(), f"\n{line}\n1\n".encode())
    assert problem["problem"].startswith("line 2 of") and why in problem["problem"]
    assert report == {"value": 1}


def test_a_bad_step_does_not_lose_the_value():
    report, problem = read(CallReader(), b'{"value": 1, "step": NaN}')
    assert report == {"value": 1} and "step nan is no whole number" in problem["problem"]


def test_problems_are_few_and_reports_still_arrive():
    *problems, report = read(CallReader(), b"oops\n" * 100 + b"1")
    assert len(problems) == MAX_PROBLEMS and "not shown" in problems[-1]["problem"]
    assert report == {"value": 1}


@pytest.mark.parametrize(
    ("pattern", "text", "values"),
    [
        (r"acc=([-+.0-9eE]+)", "acc=1e-1 acc=2\racc=0.3.\r\nacc=4", [0.1, 2, 0.3, 4]),
        (r"^acc=(\S+)$", "\x1b[1;32macc\x1b[0m=93%\x1b[K\r\nno acc=1\nacc=-inf", [93, -math.inf]),
        (r"(?i)Acc=(\d)", "ACC=1\nacc=2", [1, 2]),
        (r"(?i:acc)=(\d)", "ACC=1", [1]),
        (r"a=(\d)|b=(\d)", "b=1\na=2", [1, 2]),
        (r"(?:val_)?é=(\d)", "é=1\nval_é=2", [1, 2]),
        (r"\d*", "a 12 b", [12]),
        (r"acc=\s*(\d)", "acc=\n1", []),
        (r"(?P<set>\w+) (?P<f1>\d)( (?P<x>\d))?", "val 1", [{"set": "val", "f1": 1}]),
    ],
)
def test_patterns(pattern, text, values):
    assert read(Printed(pattern), text.encode()) == [{"value": value} for value in values]


def test_a_group_named_step_is_the_step():
    named, plain = r"(?P<step>\d+): (?P<loss>\S+)", r"(?P<step>\d+): (\S+)"
    assert read(Printed(named), b"3: 0.5") == [{"value": {"loss": 0.5}, "step": 3}]
    assert read(Printed(plain), b"3: 0.5") == [{"value": 0.5, "step": 3}]
    assert "but got 'high'" in read(Printed(plain), b"3: high")[0]["problem"]


def test_a_slow_pattern_is_not_tried_on_lines_that_cannot_match():
    reader = Printed(r"(?:x+)+ acc=(\d)")  # would take years on the first line
    assert read(reader, b"x" * 100 + b"\nx acc=1") == [{"value": 1}]


ROWS = [{"value": {"loss": 0.5, "acc": 0.25}, "step": 1}, {"value": {"loss": 1e-5}, "step": 2}]
OBJECTS = [{"step": 1, "loss": 0.5, "acc": 0.25}, {"step": 2, "loss": 1e-5}]
FILES = {
    "csv": "step,loss,acc\n1,0.5,0.25\n2,1e-5,\n",
    "padded": '  Step,  loss, "acc"\n\n 1, 0.5, 0.25,\n,,\n 2, 1e-5, NA',
    "semicolons": "sep=;\nstep;loss;acc\n1;0,5;0,25\n2;1,0E-05;\n",
    "titled": "Run 3\n# lr, 0.1\n\nstep\tloss\tacc\n1\t0.5\t0.25\n2\t1e-5\n",
    "units": "step,loss,acc\n-,-,-\n1,0.5,0.25\n2,1e-5,\n",
    "pandas": ",step,loss,acc\n0,1.0,0.5,0.25\n1,2.0,1e-5,\n",
    "appended": "step,loss,acc\n1,0.5,0.25\nstep,loss,acc\n2,1e-5,\n",
    "tensors": "step,loss,acc\n1,\"tensor(0.5000, device='cuda:0')\",tensor(0.25)\n2,1e-5,\n",
    "json": json.dumps(OBJECTS, indent=2),
    "json lines": "\n".join(map(json.dumps, OBJECTS)),
    "hugging face": json.dumps({"global_step": 2, "log_history": OBJECTS}, indent=2),
    "keras": json.dumps({"step": [1, 2], "loss": [0.5, 1e-5], "acc": [0.25]}),
}


@pytest.fixture
def from_file(tmp_path):
    def from_file(text, encoding="utf-8"):
        (tmp_path / "m").write_bytes(text.encode(encoding))
        return read_file(tmp_path / "m")

    return from_file


@pytest.mark.parametrize("kind", FILES)
def test_files_however_they_are_saved(from_file, kind):
    assert from_file(FILES[kind]) == ROWS
    assert from_file(FILES[kind].replace("\n", "\r\n"), "utf-8-sig") == ROWS
    assert from_file(FILES[kind].replace("\n", "\r"), "utf-16") == ROWS


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0.5\n0.75\n", [0.5, 0.75]),
        ("value\n0.5\n", [0.5]),
        ("run,loss\n2024_01,inf\n", [{"run": "2024_01", "loss": math.inf}]),
        (
            '{"acc": 0.5, "classes": {"cat": 1}}',
            [{"acc": 0.5, "classes": {"cat": 1}, "classes.cat": 1}],
        ),
        ('{"f1": "0.5", "run": "a"}', [{"f1": 0.5, "run": "a"}]),
        ("My run\nloss\n0.5\n", [{"loss": 0.5}]),
        ('{"test": {"f1": 0.5}}', [{"test.f1": 0.5}]),
    ],
)
def test_other_shapes(from_file, text, values):
    assert from_file(text) == [{"value": value} for value in values]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "no rows"),
        ("step,loss\n", "no rows"),
        ("1,0.5\n", "no header"),
        ("loss\n0,5\n", "line 2: it has 2 cells, and the header 1"),
        ('{\n"loss": 0.', "not JSON .*line 2"),
        ("x" * (MAX_LINE + 9), "over 1 MiB"),
    ],
    ids=range(6),
)
def test_unreadable_files_say_why(from_file, text, why):
    [report] = from_file(text)
    assert re.match(f"metric_file m.*{why}", report["problem"])


def test_only_one_json_value_has_a_size_limit(from_file, monkeypatch):
    monkeypatch.setattr(tables, "MAX_DOCUMENT", 10)
    assert "Write JSON lines" in from_file(FILES["json"])[0]["problem"]
    *reports, cut_short = from_file(FILES["json lines"] + '\n{"step": 3, "lo')
    assert reports == ROWS and "line 3: it is not JSON" in cut_short["problem"]


def test_a_missing_file_and_a_pipe(tmp_path):
    path = tmp_path / "m.json"
    assert "did not write it" in read_file(path)[0]["problem"]
    os.mkfifo(path)
    assert "not a regular file" in read_file(path)[0]["problem"]
