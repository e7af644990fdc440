"""Schemas as Pydantic and Zod emit them pass a strict mock of every dialect, or skip the target with a reason."""

import datetime
import decimal
import enum
import json
import urllib.error
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from harness.dialects import API_MODES, MODELS, provider
from harness.processes import TOOLS, run, serving
from harness.strict import STRICT
from pydantic import AnyUrl, BaseModel, Field, RootModel


class Mode(enum.Enum):
    AIR = "air"
    SEA = "sea"


class Place(BaseModel):
    city: str = Field(min_length=1)
    zip: str | None = Field(None, pattern=r"^\d{5}$")


class Bounds(BaseModel):
    age: int = Field(gt=0, le=150)
    tags: set[str] = Field(min_length=2, max_length=5)
    site: AnyUrl
    price: decimal.Decimal
    at: datetime.datetime


class Reuse(BaseModel):
    start: Place = Field(description="Where from")
    end: Place | None = None
    mode: Mode = Mode.AIR


class Tuple(BaseModel):
    point: tuple[float, str]


class Cat(BaseModel):
    kind: Literal["cat"]
    home: Place


class Dog(BaseModel):
    kind: Literal["dog"]
    good: bool = True


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


class NestedUnion(BaseModel):
    pet: Pet


class Tree(BaseModel):
    name: str
    children: list["Tree"]


class Map(BaseModel):
    counts: dict[str, int]


class Anything(BaseModel):
    value: Any


PYDANTIC = {"bounds": Bounds, "reuse": Reuse, "tuple": Tuple, "nested_union": NestedUnion, "root_union": RootModel[Pet]}
PYDANTIC |= {"recursive": Tree, "map": Map, "any": Anything}
# The only output schemas that a dialect may be skipped for, and a word that the reason must contain.
CLOSED = {"recursive": "recursive", "map": "arbitrary keys", "any": "any type"}
SKIPPED = {"anthropic": CLOSED, "bedrock": CLOSED, "gemini": {"recursive": "recursive"}}


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    zod = run(["node", Path(__file__).with_name("zod_schemas.mjs"), TOOLS / "node"], tmp_path_factory.mktemp("zod"))
    return json.loads(zod) | {f"pydantic:{name}": model.model_json_schema() for name, model in PYDANTIC.items()}


@pytest.fixture(scope="module")
def waypost(mock, tmp_path_factory):
    config = {"providers": {f"to-{dialect}": provider(mock, dialect, dialect) for dialect in API_MODES}}
    with serving(tmp_path_factory.mktemp("schemas"), config) as waypost:
        yield waypost


def ask(waypost, dialect, schema, use):
    """Asks as a chat client, or as a Responses client where that would not be a translation."""
    body, strict = {"model": f"to-{dialect}:{MODELS[dialect]}"}, use != "tool"
    tool, output = (
        {"name": "f", "parameters": schema, "strict": strict},
        {"name": "n", "schema": schema, "strict": True},
    )
    if dialect == "openai-chat":
        body["input"] = "hi"
        if use == "output":
            body["text"] = {"format": {"type": "json_schema", **output}}
        else:
            body["tools"] = [{"type": "function", **tool}]
        return waypost.call("POST", "/v1/responses", body)
    body["messages"] = [{"role": "user", "content": "hi"}]
    if use == "output":
        body["response_format"] = {"type": "json_schema", "json_schema": output}
    else:
        body["tools"] = [{"type": "function", "function": tool}]
    return waypost.call("POST", "/v1/chat/completions", body)


def property_names(value):
    if not isinstance(value, dict | list):
        return set()
    own = set(value.get("properties", {})) if isinstance(value, dict) else set()
    return own.union(*map(property_names, value.values() if isinstance(value, dict) else value))


@pytest.mark.parametrize("use", ["tool", "strict tool", "output"])
@pytest.mark.parametrize("dialect", API_MODES)
def test_a_schema_passes_or_skips_the_target(mock, waypost, schemas, dialect, use):
    for name, schema in schemas.items():
        mock.script(**{dialect: STRICT[dialect]()})
        if use == "output" and (reason := SKIPPED.get(dialect, {}).get(name.split(":")[1])):
            with pytest.raises(urllib.error.HTTPError) as raised:
                ask(waypost, dialect, schema, use)
            assert reason in raised.value.read().decode() and not mock.calls, name
            continue
        try:
            ask(waypost, dialect, schema, use)
        except urllib.error.HTTPError as error:
            pytest.fail(f"{name}: {error.read().decode()}")
        [call] = mock.calls
        sent = call.raw.decode().replace("\\", "")
        assert all(f'"{key}":' in sent for key in property_names(schema)), name
