"""Describes a flat pydantic model, so that a form and command-line flags can be made from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, SecretStr, ValidationError


@dataclass(frozen=True)
class Option:
    name: str
    title: str
    description: str
    type: str  # As in JSON Schema: string, integer, number or boolean.
    choices: list[str]
    secret: bool
    required: bool
    default: Any
    marks: list[Any]


def options_of(model: type[BaseModel]) -> Iterator[Option]:
    for name, schema in model.model_json_schema()["properties"].items():
        field = model.model_fields[name]
        schema |= schema.get("anyOf", [{}])[0]
        secret = schema.get("writeOnly", False)
        yield Option(
            name=name,
            title=field.title or name,
            description=field.description or "",
            type=schema["type"],
            choices=schema.get("enum", []),
            secret=secret,
            required=field.is_required(),
            default=None if secret else schema.get("default"),
            marks=field.metadata,
        )


def revealed(options: BaseModel) -> dict[str, Any]:
    """The options that were given and are not the default, with secrets in the clear."""
    given = options.model_dump(exclude_unset=True, exclude_defaults=True)
    return {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value
        for name, value in given.items()
    }


def faults(error: ValidationError) -> Iterator[tuple[str | None, str]]:
    """(option or None, message), with none of the values given, which may be secret."""
    for fault in error.errors():
        name = str(fault["loc"][0]) if fault["loc"] else None
        yield name, fault["msg"].removeprefix("Value error, ")
