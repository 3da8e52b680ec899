import json
from pathlib import Path

import jsonschema
import pytest
from openapi_spec_validator import validate

from ops_core import catalogue
from ops_core.declare.descriptor import describe
from service import openapi

CHECKED_IN = Path(__file__).parents[2] / "openapi/openapi.json"


@pytest.fixture(scope="module")
def document():
    return json.loads(openapi.render())


def test_the_checked_in_document_is_current_and_is_the_one_served(http):
    is_current = CHECKED_IN.read_bytes() == http.get("/openapi.json").content
    assert is_current, "Run `ndops openapi` at the project's root."


def test_the_document_is_valid(document):
    validate(document)


def test_every_example_fits_its_schema(document):
    validator = jsonschema.Draft202012Validator(document)
    for op in catalogue.all_ops():
        assert f"/ops/{op.name}" in document["paths"]
        for example in describe(op)["examples"]:
            for part, name in [("request", f"op.{op.name}"), ("response", "Outputs")]:
                schema = document["components"]["schemas"][name]
                validator.evolve(schema=schema).validate(example[part])
