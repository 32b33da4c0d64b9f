import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from remotetrial.config import dump_config, read_config, schema
from tests.config.samples import EVERY_KEY
from tests.support.needs import ROOT

VALIDATOR = jsonschema.Draft7Validator(json.loads(json.dumps(schema())))
EXAMPLES = sorted((ROOT / "examples").glob("*/config.yml"))


def parse(text):
    return YAML(typ="safe").load(text)


def test_it_is_a_schema_that_describes_each_key():
    jsonschema.Draft7Validator.check_schema(schema())
    assert [key for key, each in schema()["properties"].items() if "description" not in each] == [
        "$schema"
    ]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_the_examples_and_their_dumps_are_valid(path):
    VALIDATOR.validate(parse(path))
    VALIDATOR.validate(dump_config(read_config(path)))


def test_every_key_is_valid(read):
    VALIDATOR.validate(parse(EVERY_KEY))
    VALIDATOR.validate(dump_config(read(EVERY_KEY)))


@pytest.mark.parametrize(
    "line",
    [
        "gpu: 1",
        "gpus: -1",
        "goal: up",
        "search: tpee",
        "pruner: {seed: 1}",
        "space: {a: []}",
        "space: {a: {uniform: [1]}}",
        "space: {a: {_type: gauss, _value: [0, 1]}}",
        "machines: [{host: a, port: 0}]",
        "machines: [{host: a, slurm: {queue: x}}]",
    ],
)
def test_it_refuses_what_the_reader_refuses(refusal, line):
    text = f"command: x\n{line}"
    assert not VALIDATOR.is_valid(parse(text))
    assert refusal(text).startswith("config.yml:2: ")


def test_a_json_config_may_name_it(read):
    keys = {"$schema": "schema.json", "command": "x"}
    VALIDATOR.validate(keys)
    assert read(json.dumps(keys), name="c.json").command == "x"
