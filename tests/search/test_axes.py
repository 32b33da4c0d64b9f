import math
from collections import Counter
from statistics import NormalDist

import pytest

from remotetrial.model.space import (
    Branch,
    Choice,
    Constant,
    FloatRange,
    IntRange,
    Nested,
    Normal,
    RoundedRange,
)
from remotetrial.search.axes import axis_of
from tests.search.driving import at_hand, explorer, parameters_of, run, texts

DRAWS = 3000
TOLERANCE = 1.95 / math.sqrt(DRAWS)  # Kolmogorov-Smirnov at the 0.1 % level
phi = NormalDist().cdf
ln = math.log


def sample(dimension):
    search = explorer({"x": dimension}, {"name": "random", "seed": 1})
    return [point["x"] for point in at_hand(search, DRAWS)]


CONTINUOUS = [
    (FloatRange(-2, 6), lambda x: (x + 2) / 8),
    (FloatRange(1e-5, 1e-1, log=True), lambda x: (math.log10(x) + 5) / 4),
    (Normal(3, 2), lambda x: phi((x - 3) / 2)),
    (Normal(-1, 0.5, log=True), lambda x: phi((ln(x) + 1) / 0.5)),
]
DISCRETE = [
    (IntRange(2, 4), {2: 1 / 3, 3: 1 / 3, 4: 1 / 3}),
    (IntRange(1, 10, 4), {1: 1 / 3, 5: 1 / 3, 9: 1 / 3}),
    (FloatRange(0.1, 0.3, step=0.1), {0.1: 1 / 3, 0.2: 1 / 3, 0.3: 1 / 3}),
    (
        FloatRange(1, 5, log=True, step=2),
        {1.0: ln(2) / ln(5), 3.0: ln(2) / ln(5), 5.0: ln(5 / 4) / ln(5)},
    ),
    (RoundedRange(2, 10, 5), {2.0: 0.5 / 8, 5.0: 5 / 8, 10.0: 2.5 / 8}),
    (RoundedRange(0, 10, 2.5), {0.0: 1 / 8, 2.5: 1 / 4, 5.0: 1 / 4, 7.5: 1 / 4, 10.0: 1 / 8}),
    (RoundedRange(0.2, 0.4, 0.1), {0.2: 1 / 4, 0.30000000000000004: 1 / 2, 0.4: 1 / 4}),
    (RoundedRange(0.5, 3.5, 1), {1.0: 1 / 3, 2.0: 1 / 3, 3.0: 1 / 3}),
    (
        RoundedRange(1, 20, 10, log=True),
        {1.0: ln(5) / ln(20), 10.0: ln(3) / ln(20), 20.0: ln(4 / 3) / ln(20)},
    ),
    (Normal(0, 1, q=3), {-3.0: phi(-1.5), 0.0: 1 - 2 * phi(-1.5), 3.0: phi(-1.5)}),
    (Normal(0, 0.1, log=True, q=2), {0.0: 0.5, 2.0: 0.5}),
    (FloatRange(2, 2), {2.0: 1}),
    (Normal(2, 0), {2.0: 1}),
]


@pytest.mark.parametrize(("dimension", "cdf"), CONTINUOUS)
def test_continuous_draws_follow_their_definition(dimension, cdf):
    values = sorted(sample(dimension))
    assert {type(value) for value in values} == {float}
    assert max(abs(cdf(x) - at / DRAWS) for at, x in enumerate(values)) < TOLERANCE


@pytest.mark.parametrize(("dimension", "weights"), DISCRETE)
def test_discrete_draws_have_their_values_types_and_weights(dimension, weights):
    shares = {repr(value): count / DRAWS for value, count in Counter(sample(dimension)).items()}
    assert shares == pytest.approx({repr(v): w for v, w in weights.items()}, abs=TOLERANCE)


@pytest.mark.parametrize("dimension", [each for each, _ in CONTINUOUS + DISCRETE])
def test_a_value_leads_back_to_its_coordinate(dimension):
    axis = axis_of(dimension)
    for value in sample(dimension)[:50]:
        assert axis.decode(axis.encode(value)) == pytest.approx(value, rel=1e-6)
    assert [axis.encode(foreign) for foreign in ("1", None, 1e99, math.nan)] == [None] * 4


OPTIONS = (1, 1.0, True, None, "1e-5", [1, 2], {"a": {"_type": "choice"}})
LAYER = Nested(
    (
        Branch("none", {}),
        Branch("conv", {"size": IntRange(1, 2), "then": Nested((Branch("pool", {}),))}),
    )
)


@pytest.mark.parametrize("sampler", ["random", "tpe", "nsgaii", "qmc"])
async def test_every_sampler_gives_plain_values_of_the_right_type(explore, sampler):
    space = {
        "option": Choice(OPTIONS),
        "fixed": Constant([0]),
        "int": IntRange(0, 2**63),
        "rounded": RoundedRange(1, 9, 1),
        "normal": Normal(0, 1, log=True),
        "layer": LAYER,
    }
    if sampler == "qmc":
        pytest.importorskip("scipy")
    search = explore(space, sampler)
    points = [(await search.draw()) for _ in range(10)]
    for point in points:
        search.finish(point.index, "succeeded", point.parameters["normal"])
    points = [point.parameters for point in points] + [
        (await search.draw()).parameters for _ in range(15)
    ]
    layers = [{"_name": "none"}]
    layers += [{"_name": "conv", "size": size, "then": {"_name": "pool"}} for size in (1, 2)]
    for point in points:
        assert list(point) == list(space)
        assert repr(point["option"]) in map(repr, OPTIONS)
        assert point["fixed"] == [0]
        assert type(point["int"]) is int and 0 <= point["int"] <= 2**63
        assert repr(point["rounded"]) in [f"{n}.0" for n in range(1, 10)]
        assert type(point["normal"]) is float and point["normal"] > 0
        assert point["layer"] in layers


async def test_names_that_share_a_path_stay_apart(explore):
    twins = Nested((Branch("a", {"x": IntRange(1, 2)}), Branch("a", {"y": Choice(("p", "q"))})))
    search = explore({"n.a.x": Choice((7, 8, 9)), "n": twins}, "tpe", compat=True)
    points = parameters_of(await run(search, lambda _: 1.0, 99))
    assert len(set(texts(points))) == len(points) == search.size == 12
