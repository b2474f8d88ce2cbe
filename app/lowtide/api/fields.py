"""The kinds of value that requests and replies hold."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    WrapValidator,
)

from lowtide.jobs import queue
from lowtide.units import LAST_TIME, iso, parse_time

LARGEST_ID = 2**53
EXAMPLE_NAME = "api-example"  # So that trying an example leaves every real workload alone.
_NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store one.
_DECODED_PLUS = re.compile(r"(T[\d:.]+) (\d\d:?\d\d)$")  # What +02:00 becomes in a query.


def _to_time(value: object) -> int:
    if type(value) is int and 0 <= value < LAST_TIME:
        return value
    return parse_time(_DECODED_PLUS.sub(r"\1+\2", str(value)[:64]))


def up_to(characters: int) -> Any:
    return Field(max_length=characters, pattern=_NO_NUL)


def must_be(what: str) -> WrapValidator:
    """Give a union one error message, where pydantic would give one for each member type."""

    def check(value: object, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(f"It must be {what}.") from None

    return WrapValidator(check)


Time = Annotated[
    int,
    BeforeValidator(_to_time),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "string"},
                {"type": "number", "minimum": 0, "exclusiveMaximum": LAST_TIME},
            ],
            "description": "ISO 8601 (UTC if it has no zone) or epoch seconds.",
        }
    ),
]
IsoTime = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]
Id = Annotated[int, Field(ge=1, le=LARGEST_ID)]
Name = Annotated[str, up_to(255)]
WorkloadName = Annotated[
    str,
    Field(
        min_length=1,
        max_length=1100,
        description="An id, or a name: `api`, `namespace/api`, `scope/namespace/api/container`.",
    ),
]
BodyId = Annotated[Id, Field(strict=True)]  # Or `true` would be the id 1.
WorkloadReference = Annotated[BodyId | WorkloadName, must_be("a workload's id or name")]


class Input(BaseModel):
    """A misspelt field is refused, since leaving it out would change the meaning."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


def example(**body: object) -> ConfigDict:
    extra: dict[str, Any] = {"examples": [body]}
    return ConfigDict(json_schema_extra=extra)


def dated_example(body_at: Callable[[int], dict[str, Any]]) -> ConfigDict:
    """An example that is given the time whenever the description is asked for."""

    def add(schema: dict[str, Any]) -> None:
        schema["examples"] = [body_at(queue.now())]

    return ConfigDict(json_schema_extra=add)


def iso_or_none(time: int | None) -> str | None:
    return None if time is None else iso(time)
