"""The file as a whole: applying it, exporting it, and its JSON schema."""

from typing import Any

import yaml
from django.db import transaction

from lowtide.accounts.audit import OPERATOR, record
from lowtide.accounts.models import Organization
from lowtide.configuration import settings
from lowtide.configuration.document import Document
from lowtide.configuration.listing import Listing
from lowtide.configuration.plan import PlanStep
from lowtide.configuration.sections import SECTIONS, Section
from lowtide.configuration.values import Fields, schema_of

KEYS = [*(section.key for section in SECTIONS), "thresholds", *settings.AT_THE_TOP, "prices"]


@transaction.atomic
def apply(
    organization: Organization, document: Document, *, dry_run: bool = False
) -> list[PlanStep]:
    """Apply the file. A dry run applies it and rolls back, so the plan cannot be wrong."""
    Organization.objects.select_for_update(no_key=True).get(pk=organization.pk)
    top, steps = document.mapping(document.top, KEYS, "The file"), []
    if document.mistakes and not top:
        document.raise_mistakes()
    for section in SECTIONS:
        steps += Listing(section(organization)).apply(document, top.get(section.key))
    steps += settings.apply_thresholds(organization, document, top.get("thresholds"))
    steps += settings.apply_preferences(organization, document, top)
    document.raise_mistakes()
    for step in [] if dry_run else steps:
        done = step.action.value[1].capitalize()
        record(organization, OPERATOR, f"{done} by the configuration file: {step.what}")
    transaction.set_rollback(dry_run)
    return steps


def export(organization: Organization) -> str:
    lists = {section.key: Listing(section(organization)).export() for section in SECTIONS}
    whole = lists | settings.export_settings(organization)
    return yaml.dump(whole, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)


def schema() -> dict[str, Any]:
    text = {"type": "string", "minLength": 1}
    reference = {
        "description": "An environment variable, or a file, that holds the value.",
        "type": "object",
        "properties": {"env": text, "file": text},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    whole = _object(settings.AT_THE_TOP)
    whole["properties"] |= {
        **{one.key: _list_schema(one(Organization(pk=0))) for one in SECTIONS},
        "thresholds": _object(settings.THRESHOLDS),
        "prices": _object(settings.PRICES),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Lowtide's configuration file",
        **whole,
        "patternProperties": {"^(x-|\\$schema$)": {}},
        "definitions": {"reference": reference},
    }


def _list_schema(section: Section[Any]) -> dict[str, Any]:
    entries: dict[str, dict[str, Any]] = {}
    for kind in section.kinds or [""]:
        fields, defaults = section.fields(kind), section.defaults(kind)
        needed = [name for name, one in fields.items() if one.required and name not in defaults]
        entries[kind] = _object(fields) | {
            "required": [*dict.fromkeys([section.identity[0], *needed])]
        }
    item = entries.get("") or {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": [*entries]}},
        # Unlike oneOf, this lets an editor name the one setting that is wrong.
        "allOf": [
            {
                "if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]},
                "then": entry | {"properties": {"kind": {}, **entry["properties"]}},
            }
            for kind, entry in entries.items()
        ],
    }
    return {"type": ["array", "null"], "items": item}


def _object(fields: Fields) -> dict[str, Any]:
    properties = {name: schema_of(name, one) for name, one in fields.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}


class _Dumper(yaml.SafeDumper):
    """YAML as people write it: one-line references, certificates as blocks, 90 and not 90.0."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, str):
            block = "|" if "\n" in data else None
            return self.represent_scalar("tag:yaml.org,2002:str", str(data), block)
        if isinstance(data, dict) and [*data] in (["env"], ["file"]):
            return self.represent_mapping("tag:yaml.org,2002:map", data, flow_style=True)
        is_whole = isinstance(data, float) and data.is_integer()
        node: yaml.Node = super().represent_data(int(data) if is_whole else data)
        return node
