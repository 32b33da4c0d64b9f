import argparse
import importlib.util
import json
import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from remotetrial.errors import ConfigError
from remotetrial.template import Template
from tests.support.needs import need

TRICKY = [*"-\\'\"${}[](),:= \n\té1.", "${x}", "null", "True", "1e3", "nan", "a", "/"]
texts = st.lists(st.sampled_from(TRICKY), max_size=6).map("".join)
floats = st.floats(allow_nan=False)


def spelt(placeholder, **parameters):
    return ["".join(word) for word in Template(f"p {placeholder}").render(parameters).argv[1:]]


@pytest.mark.parametrize("placeholder", ["{{args}}", "{{flags}}"])
@given(text=texts.filter(lambda text: text != "--"), real=floats, whole=st.integers())
@example(text="--whole", real=-1e-5, whole=-1)
@example(text="", real=-math.inf, whole=0)
def test_argparse_reads_each_value_back(placeholder, text, real, whole):
    parser = argparse.ArgumentParser()
    parser.add_argument("--text")
    parser.add_argument("--real", type=float)
    parser.add_argument("--whole", type=int)
    parser.add_argument("--unset", default="its default")
    values = {"text": text, "real": real, "whole": whole}
    options = parser.parse_args(spelt(placeholder, **values, unset=None))
    assert vars(options) == {**values, "unset": "its default"}


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.booleans())
@example([-1e-5, -1e22, -0.5], True)
def test_flags_give_lists_and_switches(numbers, switch):
    parser = argparse.ArgumentParser()
    parser.add_argument("--numbers", type=float, nargs="*")
    parser.add_argument("--switch", action="store_true")
    values = {"numbers": numbers, "switch": switch}
    assert vars(parser.parse_args(spelt("{{flags}}", **values))) == values


def test_the_three_spellings():
    values = {"a": 0, "b": True, "c": False, "d": None, "e": [1, 2], "f": "x"}
    assert " ".join(spelt("{{args}}", **values)) == "--a=0 --b=True --c=False --e=[1,2] --f=x"
    assert " ".join(spelt("{{flags}}", **values)) == "--a 0 --b --e 1 2 --f x"
    assert " ".join(spelt("{{overrides}}", **values)) == "a=0 b=true c=false d=null e=[1,2] f=x"


def test_an_item_of_a_list_never_becomes_an_option():
    with pytest.raises(ConfigError, match="'--force' in the list `names`"):
        spelt("{{flags}}", names=["a", "--force"])


values = st.recursive(
    st.none() | st.booleans() | st.integers() | floats | texts,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["k", "a b", "x:y"]), inner),
    max_leaves=4,
)


@given(value=values)
@example(value="\\${x}\\")
@example(value="\\'\\\\'")
def test_hydra_reads_each_value_back(value):
    need("hydra", importlib.util.find_spec("hydra"), "pip install hydra-core")
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    [override] = OverridesParser.create().parse_overrides(spelt("{{overrides}}", a=value))
    assert not override.is_sweep_override()
    config = OmegaConf.create({override.key_or_group: override.value()})
    assert json.dumps(OmegaConf.to_container(config, resolve=True)) == json.dumps({"a": value})
