"""Metric files that grow, are written anew, come in series, or are damaged."""

import json
import os
import pickle
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.runner import files
from remotetrial.runner.metrics import following
from remotetrial.runner.metrics.following import Follower
from tests.support.metrics import event, problems, values

EVENTS = "events.out.tfevents.1.host"


class Output:
    """A trial's output folder, and the reports that the dispatcher would hold."""

    def __init__(self, folder):
        self.folder, self.records = folder, []

    def follow(self, wanted, metric=None, since=None):
        self.follower = Follower(str(self.folder), wanted, metric, since)

    def write(self, name, data, mode="wb"):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / name).open(mode) as file:
            file.write(data.encode() if isinstance(data, str) else data)

    def poll(self):
        has_more = True
        while has_more:
            records, has_more = self.follower.poll()
            self.records += records
        return values(self.records)

    def close(self, **how):
        for record in self.follower.close(**how):
            self.records = [] if "restart" in record else [*self.records, record]
        return values(self.records), problems(self.records)

    def read(self, text, metric=None, name="m"):
        self.write(name, text)
        self.follow(name, metric)
        return self.close()


@pytest.fixture(autouse=True, scope="module")
def no_pauses():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(following, "_PAUSE", 0)
        patch.setattr(following, "_SHARE", float("inf"))
        yield


@pytest.fixture
def output(tmp_path):
    return Output(tmp_path / "out[1]")


def state(*losses):
    return json.dumps({"log_history": [{"step": n, "loss": x} for n, x in enumerate(losses)]})


def test_checkpoints_are_one_history_in_the_order_of_their_numbers(output):
    output.follow("checkpoint-*/trainer_state.json")
    output.write("checkpoint-500/trainer_state.json", state(3))
    assert output.poll() == [{"loss": 3}]
    output.write("checkpoint-1000/trainer_state.json", state(3, 2))
    os.utime(output.folder / "checkpoint-1000/trainer_state.json", (1, 1))
    assert output.poll() == [{"loss": 3}, {"loss": 2}]
    assert output.close() == ([{"loss": 3}, {"loss": 2}], [])


def test_a_half_written_row_is_waited_for_and_a_new_column_repeats_nothing(output):
    output.follow("**/metrics.csv", "a")
    output.write("csv/version_0/metrics.csv", "step,a\n0,1\n1,2")
    assert output.poll() == [{"a": 1}]
    output.write("csv/version_0/metrics.csv", "step,a,b\n0,1,\n1,25,\n2,3,4\n")
    assert output.poll() == [{"a": 1}, {"a": 25}, {"a": 3, "b": 4}]
    assert not list(output.follower.close())


@given(st.lists(st.tuples(st.lists(st.integers(0, 2), min_size=1), st.booleans()), min_size=1))
def test_the_result_is_what_the_file_holds_at_the_end(tmp_path_factory, versions):
    output = Output(tmp_path_factory.mktemp("out"))
    output.follow("m")
    for at, (numbers, looks) in enumerate(versions):
        output.write("m", "".join(f"{each}\n" for each in numbers))
        os.utime(output.folder / "m", (at, at))
        if looks:
            output.poll()
    assert output.close() == (versions[-1][0], [])


@pytest.mark.parametrize("has_new", [True, False])
def test_an_earlier_attempts_file_is_never_silently_the_result(output, has_new):
    output.write("version_0/m.csv", "acc\n0.1\n")
    output.follow("version_*/m.csv", since=time.time() + 1)
    if has_new:
        output.write("version_1/m.csv", "acc\n0.9\n")
    output.poll()
    numbers, warnings = output.close()
    assert numbers == [{"acc": 0.9 if has_new else 0.1}]
    assert ["earlier attempt" in each for each in warnings] == ([] if has_new else [True])


def test_a_retry_that_appends_no_value_is_a_warning(output):
    output.write("m", '{"acc": 0.1}\n')
    output.follow("m", "acc", since=time.time() + 1)
    output.write("m", '{"loss": 2}\n', "ab")
    assert "from an earlier attempt" in output.close()[1][0]


@pytest.mark.parametrize(
    ("text", "metric", "numbers"),
    [
        ("metric,value\nloss,0.7\nseconds,310\n", None, [{"loss": 0.7}, {"seconds": 310}]),
        ("What;Score\nloss;0,7\n", None, [{"loss": 0.7}]),
        ("loss,0.7\nseconds,310\n", None, [{"loss": 0.7}, {"seconds": 310}]),
        ('{"key": "loss", "value": 0.7, "time": 9}', None, [{"loss": 0.7}]),
        ("eval_loss = 0.31\nepoch = 3.0\n", None, [{"eval_loss": 0.31, "epoch": 3}]),
        ("acc: 1\nacc: 2\n", None, [{"acc": 1}, {"acc": 2}]),
        ('{"seed": 42, "acc": "0.9"}', None, [{"seed": 42, "acc": 0.9}]),
        ('{"seed": 4, "h": {"a": [1, 2]}}', "h.a", [1, 2]),
        ('{"accuracy": 1, "macro avg": {"f1": 0.5}}', "macro avg.f1", [0.5]),
        ("split,loss\nval,2\ntrain,1\n", "val/loss", [2]),
        ("epoch,acc\n0,\n1,5\n2,\n", "acc", [5]),
    ],
)
def test_shapes_of_files(output, text, metric, numbers):
    reports, warnings = output.read(text, metric)
    assert ([r[metric] for r in reports if metric in r] if metric else reports) == numbers
    assert warnings == []


@pytest.mark.parametrize(
    ("text", "metric", "why"),
    [
        ("split,loss\nval,2\ntrain,1\n", "loss", "several places (val, train)"),
        ("epoch,loss\n0,0.3\n1,\n2,\n", "loss", "may stand for NaN"),
        ('{"seed": 42, "loss": [1, 2]}', None, "the list `loss`"),
        (pickle.dumps({"acc": 0.5}), None, "binary file"),
    ],
)
def test_doubtful_files(output, text, metric, why):
    [warning] = output.read(text, metric)[1]
    assert why in warning


def test_one_tag_in_two_folders_needs_its_folder(output):
    output.write(f"logs/train/{EVENTS}", event("acc", 1, 1.0, time=1))
    output.write(f"logs/validation/{EVENTS}", event("acc", 1, 0.5, time=2))
    output.follow("logs", "acc")
    assert "`metric: validation/acc`" in output.close()[1][0]
    output.records = []
    output.follow(".", "validation/acc")
    assert output.close() == ([{"acc": 1}, {"acc": 0.5, "validation/acc": 0.5}], [])


def test_a_torn_record_is_waited_for(output):
    output.follow("logs")
    whole = event("acc", 1, 0.5) + event("acc", 2, 0.75)
    for at in range(len(whole)):
        assert len(output.poll()) == at // (len(whole) // 2)
        output.write(f"logs/{EVENTS}", whole[at : at + 1], "ab")
    assert output.close() == ([{"acc": 0.5}, {"acc": 0.75}], [])
    assert [each["step"] for each in output.records] == [1, 2]


def test_a_record_that_stays_torn_is_a_warning(output):
    numbers, [warning] = output.read(event("a", 1, 1) + event("a", 2, 2)[:-3], name=EVENTS)
    assert numbers == [{"a": 1}] and "middle of a record" in warning


@pytest.mark.parametrize("at", range(len(event("a", 2, 2))))
def test_any_damaged_byte_costs_only_its_record(output, at):
    damaged = bytearray(event("a", 2, 2))
    damaged[at] ^= 0x55
    numbers, [warning] = output.read(event("a", 1, 1) + damaged + event("a", 3, 3), name="log")
    assert numbers == [{"a": 1}, {"a": 3}] and "damaged at byte" in warning


def test_100_megabytes_of_events_are_read_once_in_little_memory(output, monkeypatch):
    pictures = event("p", 0, image=b"x" * 9_000) * 10 + event("q", 0, image=b"y" * 1_100_000)
    block, real_read, counts = pictures + event("acc", 1, 0.5) * 20, files.read, []

    def counting_read(*arguments):
        counts.append(len(data := real_read(*arguments)))
        return data

    monkeypatch.setattr(files, "read", counting_read)
    output.follow(".")
    tracemalloc.start()
    try:
        for _ in range(rounds := (100 << 20) // len(block) + 1):
            for half in (block[:50_001], block[50_001:]):
                output.write(EVENTS, half, "ab")
                output.poll()
        numbers, warnings = output.close()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (len(numbers), warnings) == (20 * rounds, [])
    assert sum(counts) <= (output.folder / EVENTS).stat().st_size and peak < 5 << 20


@pytest.mark.parametrize(
    ("text", "metric", "doubt"),
    [
        ("epoch,loss,val,lr\n1,1,.9,.1\n2,,,.1\n", "val", "`val` is empty in its last rows"),
        ("step,loss\n1,0.3\n2,\n", None, "`loss` is empty in its last rows"),
        ("epoch,acc\n2,0.9\n1,0.5\n", "acc", "Is it sorted?"),
        (",acc\nmean,0.5\nmax,0.9\n", "acc", "`metric: max/acc`"),
        ("fold,acc\n0,0.5\n1,0.9\n", "acc", "`metric: fold1/acc`"),
        ("data,acc\nmnist,0.5\ncifar,0.9\n", "acc", "`metric: cifar/acc`"),
    ],
)
def test_rows_that_are_no_whole_history_are_a_doubt(output, text, metric, doubt):
    assert [doubt in each for each in output.read(text, metric)[1]] == [True]


@pytest.mark.parametrize(
    ("text", "metric", "report"),
    [
        ('{"name": "a", "score": 9, "loss": 2}', "score", {"name": "a", "score": 9, "loss": 2}),
        ("model,score\nresnet,0.9\n", None, {"model": "resnet", "score": 0.9}),
        ("task,score\nf1,0.9\n", "f1", {"f1": 0.9}),
        ('{"acc": 0.9, "run": "007"}', None, {"acc": 0.9, "run": "007"}),
        ('{"lr": 1, "acc": "0.9"}', "acc", {"lr": 1, "acc": 0.9}),
        ('{"epoch": 1, "acc": "0.9"}', None, {"epoch": 1, "acc": 0.9}),
    ],
)
def test_names_and_texts_change_only_where_that_is_needed(output, text, metric, report):
    assert output.read(text, metric) == ([report], [])


def test_two_processes_that_write_one_folder_are_a_doubt(output):
    for rank in (0, 1):
        output.write(f"tb/{EVENTS}.{rank}", event("acc", 1, rank) + event("acc", 2, rank))
    output.follow("tb")
    assert ["only rank 0" in each for each in output.close()[1]] == [True]


@pytest.mark.parametrize("wanted", ["**/*.csv", "*/m.csv", "./**/m.csv", "**"])
def test_no_wildcard_looks_into_a_jobs_data(tmp_path, wanted):
    output = Output(tmp_path)
    output.follower = Follower(str(tmp_path), wanted, None, data=["data"])
    output.write("logs/m.csv", "loss\n1\n")
    output.write("data/m.csv", "loss\n5\n")
    assert output.close() == ([{"loss": 1}], [])
