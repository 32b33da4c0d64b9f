import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from remotetrial.errors import ConfigError
from remotetrial.model.space import (
    Branch,
    Choice,
    FloatRange,
    IntRange,
    Nested,
    Normal,
    Points,
    RoundedRange,
)
from remotetrial.search import NoPoint, Past, Point
from tests.search.driving import at_hand, explorer, journaled, texts


def column(search, limit=10_000):
    return [point["x"] for point in at_hand(search, limit)]


def test_a_grid_varies_the_last_name_fastest():
    search = explorer({"a": Choice(("p", "q")), "b": IntRange(1, 3), "c": RoundedRange(2, 10, 5)})
    expected = list(itertools.product("pq", (1, 2, 3), (2.0, 5.0, 10.0)))
    assert [tuple(point.values()) for point in at_hand(search)] == expected
    assert (search.size, search.draw_now()) == (18, NoPoint.EXHAUSTED)


def test_an_empty_space_is_one_trial():
    assert at_hand(explorer({})) == [{}]


def test_a_grid_of_a_trillion_points_starts_and_resumes_anywhere():
    space = {name: IntRange(0, 999) for name in "abcd"}
    search = explorer(space)
    assert (search.size, search.draw_now()) == (10**12, Point(0, dict.fromkeys("abcd", 0)))
    late = explorer(space)
    late.restore([Past(Point(10**12 - 2, {}), "succeeded", 1.0)])
    assert at_hand(late) == [dict.fromkeys("abcd", 999)]
    assert column(explorer({"x": FloatRange(0, 1, step=1e-12)}), 3) == [0.0, 1e-12, 2e-12]


@pytest.mark.parametrize("sampler", ["grid", "bruteforce"])
@pytest.mark.parametrize("endless", [FloatRange(0, 1), Normal(0, 1), Normal(0, 1, q=1)])
def test_a_range_without_a_step_cannot_be_listed(sampler, endless):
    with pytest.raises(ConfigError, match=r"cannot list every value of `layer\.conv\.x`.*`step`"):
        explorer({"layer": Nested((Branch("conv", {"x": endless}),))}, sampler)


def test_nni_grid_refines_by_quantile():
    search = explorer({"x": FloatRange(0, 8)}, compat=True)
    assert (search.size, column(search, 8)) == (None, [4, 2, 6, 1, 3, 5, 7, 0.5])
    search = explorer({"x": FloatRange(1, 1e4, log=True)}, compat=True)
    assert column(search, 3) == pytest.approx([100, 10, 1000])
    search = explorer({"x": Normal(1, 2)}, compat=True)
    assert column(search, 3) == pytest.approx([1, -0.34898, 2.34898], abs=1e-5)
    assert column(explorer({"x": RoundedRange(2, 10, 5)}, compat=True)) == [5.0, 10.0, 2.0]


def test_each_round_of_an_nni_grid_is_the_product_without_the_earlier_points():
    space = {"x": FloatRange(0, 8), "c": Choice(("p", "q")), "y": FloatRange(0, 8)}
    expected = {}
    for values in ([4], [4, 2, 6], [4, 2, 6, 1, 3, 5, 7]):
        expected |= dict.fromkeys(itertools.product(values, "pq", values))
    drawn = at_hand(explorer(space, compat=True), len(expected))
    assert [tuple(point.values()) for point in drawn] == list(expected)


LEAVES = st.sampled_from(
    [
        (Choice((1, True, [1])), [1, True, [1]]),
        (IntRange(3, 4), [3, 4]),
        (FloatRange(5, 5), [5.0]),
        (RoundedRange(2, 10, 5), [2.0, 5.0, 10.0]),
        (RoundedRange(1, 4, 1, log=True), [1.0, 2.0, 3.0, 4.0]),
    ]
)


def groups(dimensions):
    """A space with all of its points, listed the slow way."""

    def combine(group):
        rows = itertools.product(*(values for _, values in group.values()))
        points = [dict(zip(group, row, strict=True)) for row in rows]
        return {name: dimension for name, (dimension, _) in group.items()}, points

    return st.dictionaries(st.sampled_from("ab"), dimensions).map(combine)


def nest(branches):
    nested = Nested(tuple(Branch(name, group) for name, (group, _) in enumerate(branches)))
    return nested, [{"_name": n, **p} for n, (_, points) in enumerate(branches) for p in points]


SPACES = groups(LEAVES | st.lists(groups(LEAVES), min_size=1, max_size=2).map(nest))


@given(
    SPACES,
    st.sampled_from([("grid", False), ("grid", True), ("random", True), ("bruteforce", False)]),
    st.integers(0, 20),
)
def test_a_finite_space_is_covered_once_wherever_it_is_resumed(space, how, cut):
    (dimensions, everything), (sampler, compat) = space, how
    search = explorer(dimensions, sampler, compat=compat)
    whole = at_hand(search)
    assert sorted(texts(whole)) == sorted(texts(everything))
    assert (search.size, search.draw_now()) == (len(everything), NoPoint.EXHAUSTED)
    resumed = explorer(dimensions, sampler, compat=compat)
    resumed.restore(journaled(Point(at, each), "waiting") for at, each in enumerate(whole[:cut]))
    assert texts(at_hand(resumed)) == texts(whole[cut:])


def test_nni_random_finds_the_unlikely_values_too():
    search = explorer({"x": Normal(0, 1, q=3)}, "random", compat=True)
    assert sorted(column(search)) == [-6.0, -3.0, 0.0, 3.0, 6.0]


def test_nni_random_counts_a_repeated_option_once():
    search = explorer({"x": Choice((1, 1, 2))}, "random", compat=True)
    assert (search.size, sorted(column(search))) == (2, [1, 2])


def test_random_follows_the_seed_or_else_the_label():
    def draws(seed, label):
        sampler = {"name": "random", "seed": seed}
        return column(explorer({"x": FloatRange(0, 1)}, sampler, label=label), 5)

    assert draws(0, "a") == draws(0, "b") != draws(1, "a")
    assert draws(None, "a") == draws(None, "a") != draws(None, "b")


@pytest.mark.parametrize("sampler", ["grid", "random", "tpe", "hyperband", "cmaes"])
def test_listed_points_come_in_order_under_any_sampler(sampler):
    points = ({"a": 1}, {"b": [2]}, {"a": 1})
    search = explorer(Points(points), sampler, compat=True)
    assert (search.size, at_hand(search)) == (3, list(points))
    assert search.draw_now() is NoPoint.EXHAUSTED
