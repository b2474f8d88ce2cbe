"""A form's field in the file: how its value is read, and how the JSON schema describes it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from django import forms

from lowtide.configuration.document import MAX_CHOICES, Document, plain, suggestion
from lowtide.decoding import read_text
from lowtide.units import InputError
from lowtide.web.common.forms import MAX_OPTION_LENGTH, SecretArea
from lowtide.yaml_nodes import Node

Fields = dict[str, forms.Field]
Reference = dict[str, str]  # {"env": NAME} or {"file": PATH}.
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$\((\w+)\)")
_SIGN_IN = re.compile(r"^\s*\w+://[^/\s]*@", re.MULTILINE)


@dataclass
class Entry:
    """One mapping of the file, as data for a form."""

    node: Node
    nodes: dict[str, Node]
    data: dict[str, Any] = field(default_factory=dict)
    references: dict[str, Reference] = field(default_factory=dict)
    unset: dict[str, str] = field(default_factory=dict)  # The variables that have no value.
    faulty: set[str] = field(default_factory=set)  # The settings that have been refused.

    def refuse(self, document: Document, name: str, message: str) -> None:
        self.faulty.add(name)
        document.refuse(self.nodes.get(name, self.node), f"{name}: {message}")

    def is_valid(self, document: Document, form: forms.BaseForm) -> bool:
        for name, variable in self.unset.items():
            self.refuse(
                document, name, f"The environment variable {variable} is not set, or is empty."
            )
        known = set(self.faulty)
        for name, errors in form.errors.items():
            if name in form.fields and name not in known:
                missing = f"This is missing. {form.fields[name].help_text}".strip()
                is_missing = errors.as_data()[0].code == "required"
                self.refuse(document, name, missing if is_missing else str(errors[0]))
            elif not known:  # Otherwise this error only follows from a setting already refused.
                self.faulty.add(name)
                document.refuse(self.node, str(errors[0]))
        return not self.faulty


class UnsetError(InputError):
    pass


def read_entry(document: Document, node: Node, nodes: dict[str, Node], fields: Fields) -> Entry:
    entry = Entry(node, nodes)
    for name in fields.keys() & nodes.keys():
        if not nodes[name]:
            continue
        try:
            text = _text(document, entry, name, fields[name])
            entry.data[name] = _typed(text, fields[name], is_shown=name not in entry.references)
        except UnsetError as error:
            entry.unset[name] = str(error)
        except InputError as error:
            entry.refuse(document, name, str(error))
    return entry


def is_secret(described: forms.Field, value: object = "") -> bool:
    is_hidden = isinstance(described.widget, forms.PasswordInput | SecretArea)
    return is_hidden or bool(_SIGN_IN.search(str(value)))


def words(described: forms.ChoiceField) -> dict[str, Any]:
    """Each choice by its name in the file. Days go by name, since 0 is Sunday to cron."""
    choices: Any = described.choices
    return {
        str(label).lower() if isinstance(value, int) and str(label).isalpha() else str(value): value
        for value, label in choices
        if value != ""
    }


def written(described: forms.Field, value: Any) -> Any:
    if isinstance(described, forms.ChoiceField) and isinstance(value, int):
        word = next(word for word, own in words(described).items() if own == value)
        return word if word.isalpha() else value
    return value


def schema_of(name: str, described: forms.Field) -> dict[str, Any]:
    reference = {"$ref": "#/definitions/reference"}
    own: dict[str, Any] = {"type": ["string", "number"]}
    if isinstance(described, forms.BooleanField):
        own = {"type": "boolean"}
    elif isinstance(described, forms.ChoiceField):
        own = {"enum": [written(described, value) for value in words(described).values()]}
        own = (
            own if len(own["enum"]) <= MAX_CHOICES else {"type": "string"}
        )  # Zones change with tzdata.
    elif isinstance(described, forms.IntegerField):
        own = {"type": "number" if isinstance(described, forms.FloatField) else "integer"}
        bounds = {"minimum": described.min_value, "maximum": described.max_value}
        own |= {key: bound for key, bound in bounds.items() if bound is not None}
    elif _takes_a_list(name, described):
        own = {"type": ["string", "array"], "items": {"type": ["string", "number"]}}
    text = ". ".join(str(part) for part in (described.label, described.help_text) if part)
    choices = [reference] if is_secret(described) else [own, reference]
    return {"description": text.strip(), "anyOf": choices} if text else {"anyOf": choices}


def _text(document: Document, entry: Entry, name: str, described: forms.Field) -> str:
    node = entry.nodes[name]
    if isinstance(node.raw, yaml.MappingNode):
        pairs = {str(key).lower(): value.text.strip() for key, value in node.entries()}
        if len(pairs) != 1 or not (pairs.get("env") or pairs.get("file")):
            raise InputError("A reference is {env: NAME} or {file: PATH}.")
        entry.references[name] = pairs
        return _resolve(pairs, document.path.parent)
    parts = document.items(node, name) if isinstance(node.raw, yaml.SequenceNode) else [node]
    if len(parts) > 1 and not _takes_a_list(name, described):
        raise InputError("This takes one value. Make an entry for each.")
    if not all(isinstance(part.raw, yaml.ScalarNode) for part in parts):
        raise InputError("Each entry of this list is plain text. Put quotes around one with “: ”.")
    document.spend(sum(len(part.text) for part in parts) // 100)
    by_line = isinstance(described.widget, forms.Textarea)
    text = ("\n" if by_line else ", ").join(part.text for part in parts)
    if variable := _VARIABLE.fullmatch(text):
        raise InputError(f"Write {{env: {variable[1] or variable[2]}}} to read a variable.")
    if is_secret(described, text):
        raise InputError("This holds a secret. Write {env: NAME} or {file: PATH} in its place.")
    return (
        str((document.path.parent / text).absolute()) if name.endswith("_path") and text else text
    )


def _takes_a_list(name: str, described: forms.Field) -> bool:
    """True of settings such as `namespaces`, `exclude` and an Alertmanager's `address`."""
    return name.endswith("s") or isinstance(described.widget, forms.Textarea)


def _resolve(reference: Reference, folder: Path) -> str:
    """Read a variable or a file. An odd path is not echoed, since it may be a pasted secret."""
    if name := reference.get("env"):
        if not re.fullmatch(r"[A-Za-z_][\w.-]{0,199}", name):
            raise InputError("env takes the name of a variable, with no $.")
        if not (text := os.environ.get(name, "").strip()):
            raise UnsetError(name)
        return text
    path = folder / os.path.expanduser(reference["file"])  # noqa: PTH111 - It cannot fail.
    shown = path if re.fullmatch(r"[\w ./~-]{1,300}", reference["file"]) else "The file"
    try:
        with path.open("rb") as file:
            text = str(read_text(file.read(4 * MAX_OPTION_LENGTH))).strip()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"{shown} cannot be read: {reason}.") from None
    if not text:
        raise InputError(f"{shown} is empty.")
    return text


def _typed(text: str, described: forms.Field, *, is_shown: bool) -> Any:
    """Scalars stay as typed until their field is known, so a team called `no` is not false."""
    if isinstance(described, forms.BooleanField):
        if text.lower() not in _BOOLEANS:
            raise InputError("Write true or false.")
        return _BOOLEANS[text.lower()]
    if isinstance(described, forms.ChoiceField) and text:
        choices = words(described)
        spelt = re.sub(r"^0?(\d+)(:00)?$", r"\1", plain(text))  # An hour may be 8, 08 or 08:00.
        for word, value in choices.items():
            if spelt == plain(word) or (word.endswith("day") and spelt == word[:3]):
                return value
        if len(choices) > MAX_CHOICES and "/" not in text:  # CEST is close to EST only in spelling.
            raise InputError("Name a time zone by its place, such as Europe/Berlin, or write UTC.")
        raise InputError(f"There is no such choice. {suggestion(text * is_shown, choices)}")
    if isinstance(described, forms.IntegerField) and "%" in str(described.label):
        return text.rstrip("% ")
    return text
