"""Applies one of the file's lists to the database, and exports it."""

import re
from collections import defaultdict
from functools import cache
from typing import Any, Generic

from cryptography.fernet import InvalidToken
from django import forms
from django.db import transaction
from pydantic import ValidationError

from lowtide.configuration.document import Document, plain, suggestion
from lowtide.configuration.plan import PlanAction, PlanStep, differences
from lowtide.configuration.sections import Row, Section, Values
from lowtide.configuration.values import Entry, is_secret, read_entry, written
from lowtide.fleet.models import Workload
from lowtide.units import InputError
from lowtide.web.common.access import FILTERS
from lowtide.yaml_nodes import Node

MAX_ENTRIES = 1000
TYPED = "typed"  # Marks a stored reference whose secret came from a page or a command.


class Listing(Generic[Row]):
    def __init__(self, section: Section[Row]) -> None:
        self.section = section
        self.rows = list(section.rows().order_by("-managed", "pk"))
        self.fields, self.defaults = cache(section.fields), cache(section.defaults)

    def export(self) -> list[Values]:
        entries, variables = [], set[str]()
        for row in sorted(self.rows, key=self._identity):
            if (values := self._values(row)) is None:
                raise InputError(
                    f"The settings of the {self._title(row)} cannot be read, most likely because"
                    " the secret key changed. Put the old key in LOWTIDE_OLD_SECRET_KEYS."
                )
            references = {
                name: {way: place for way, place in one.items() if way != TYPED}
                for name, one in _references(row).items()
            }
            for name in sorted(self._secrets(row, values) - references.keys()):
                variable = self._variable(row, name)
                while variable in variables:  # Two names may differ only in their punctuation.
                    variable += "_2"
                variables.add(variable)
                references[name] = {"env": variable}
            kind = {"kind": _kind(row)} if _kind(row) else {}
            entries.append(dict(list(values.items())[:1]) | kind | values | references)
        return entries

    def apply(self, document: Document, node: Node | None) -> list[PlanStep]:
        """Rows that were made on the pages are left alone, unless the file names them."""
        if node is None:
            released = [row for row in self.rows if row.managed]
            for row in released:
                self._mark(row, managed=False)
            return [PlanStep(PlanAction.RELEASE, self._title(row)) for row in released]
        nodes = document.items(node, self.section.key)
        if len(nodes) > MAX_ENTRIES:
            document.refuse(node, f"{self.section.key} takes up to {MAX_ENTRIES:,} entries.")
            return []
        entries = [entry for one in nodes if (entry := self._read(document, one))]
        pairs, unnamed = self._match(document, entries)
        gone = [row for row in unnamed if row.managed]
        removed = [] if self.section.can_be_renamed else self._remove(gone)
        steps = [
            self._put(document, entry, row) if row else self._add(document, entry, gone)
            for entry, row in pairs
        ]
        return [*filter(None, steps), *removed, *self._remove(gone)]

    def _remove(self, gone: list[Row]) -> list[PlanStep]:
        steps = [PlanStep(PlanAction.REMOVE, self._title(row)) for row in gone]
        while gone:
            self.section.delete(gone.pop())
        return steps

    def _read(self, document: Document, node: Node) -> Entry | None:
        section, kind = self.section, ""
        if section.kinds:
            typed = next((one for key, one in node.entries() if str(key).lower() == "kind"), None)
            kind = next((one for one in section.kinds if typed and one == plain(typed.text)), "")
            if not kind:
                choices = suggestion(typed.text if typed else "", section.kinds)
                document.refuse(typed or node, f"A {section.noun} needs a known kind. {choices}")
                return None
        fields, what = self.fields(kind), f"This {kind} {section.noun}".replace("  ", " ")
        nodes = document.mapping(node, [*fields, *(["kind"] if kind else [])], what)
        entry = read_entry(document, node, nodes, fields)
        entry.data = self.defaults(kind) | dict.fromkeys(section.identity, "") | entry.data
        entry.data["kind"] = kind
        return entry

    def _match(
        self, document: Document, entries: list[Entry]
    ) -> tuple[list[tuple[Entry, Row | None]], list[Row]]:
        """Pair each entry with its row, and list unmatched rows. Rows may share a name."""
        waiting, seen = defaultdict(list), set()
        pairs: list[tuple[Entry, Row | None]] = []
        for row in self.rows:
            waiting[self._identity(row)].append(row)
        for entry in entries:
            identity = tuple(entry.data[name].strip() for name in (*self.section.identity, "kind"))
            if waiting[identity]:
                pairs.append((entry, waiting[identity].pop(0)))
            elif identity in seen and identity[0]:
                name = self.section.identity[0]
                entry.refuse(document, name, f"An earlier {self.section.noun} has this {name}.")
            else:
                pairs.append((entry, None))
            seen.add(identity)
        return pairs, [row for rows in waiting.values() for row in rows]

    def _add(self, document: Document, entry: Entry, gone: list[Row]) -> PlanStep | None:
        """Add a row. An entry that differs from a removed row only in name renames that row."""
        alike = [one for one in gone if _kind(one) == entry.data["kind"]]
        if not (old := next((one for one in alike if self._typed_secrets(entry, one)), None)):
            with transaction.atomic():
                row = self.section.blank(entry.data["kind"])
                if not (step := self._put(document, entry, row)) or not alike:
                    return step
                new = self._nameless(row)
                if not (old := next((one for one in alike if self._nameless(one) == new), None)):
                    return step
                transaction.set_rollback(True)
        gone.remove(old)
        return self._put(document, entry, old)

    def _put(self, document: Document, entry: Entry, row: Row) -> PlanStep | None:
        """Save an entry to its row, and compare afterwards, since forms normalise their input."""
        is_new, before = row.pk is None, {} if row.pk is None else self._values(row)
        kept = self._keep_stored_secrets(entry, row, before or {})
        with transaction.atomic():
            if not entry.is_valid(document, form := self.section.form(row, entry.data)):
                return None
            try:
                self.section.save(row, form, has_stored_secrets=bool(kept))
            except InputError as error:
                document.refuse(entry.node, str(error))
                return None
            after = self._values(row) or {}
            if is_same := after == before:
                transaction.set_rollback(True)
        was_marked = row.managed, _references(row)
        if is_same and was_marked == (True, entry.references):
            return None
        self._mark(row, managed=True, references=entry.references or None)
        hidden = {*entry.references, *was_marked[1], *self._secrets(row, after, before or {})}
        details = differences(None if is_new else before or {}, after, hidden)
        details += self._unused_filter_notes(after)
        if is_new:
            return PlanStep(PlanAction.ADD, self._title(row), details[1:])
        if is_same and not was_marked[0]:
            return PlanStep(PlanAction.ADOPT, self._title(row), kept)
        moved = differences(was_marked[1], entry.references) if is_same else []
        return PlanStep(PlanAction.CHANGE, self._title(row), details + moved + kept)

    def _keep_stored_secrets(self, entry: Entry, row: Row, before: Values) -> list[str]:
        """Keep a secret typed on a page until the variable that the export named is set."""
        notes = []
        for name in sorted(self._typed_secrets(entry, row) & before.keys()):
            entry.data[name], variable = before[name], entry.unset.pop(name)
            entry.references[name] = {"env": variable, TYPED: "yes"}
            notes.append(f"{name}: the stored one stays until {variable} is set")
        return notes

    def _typed_secrets(self, entry: Entry, row: Row) -> set[str]:
        """The secrets whose entry still refers to the unset variable that an export named."""
        known = _references(row)
        return {
            name
            for name, variable in entry.unset.items()
            if known.get(name) == {"env": variable, TYPED: "yes"}
            or (name not in known and variable.startswith(self._variable(row, name)))
        }

    def _unused_filter_notes(self, values: Values) -> list[str]:
        """Notes on teams or environments that no workload has. No error: they may appear later."""
        workloads, notes = Workload.of(self.section.organization), []
        for name in sorted(values.keys() & set(FILTERS)):
            used = sorted(filter(None, workloads.values_list(name, flat=True).distinct()))
            if used and values[name].casefold() not in map(str.casefold, used):
                notes.append(f"No workload has this {name} yet. {suggestion(values[name], used)}")
        return notes

    def _mark(self, row: Row, *, managed: bool, references: Any = None) -> None:
        more = {"references": references} if hasattr(row, "references") else {}
        self.section.rows().filter(pk=row.pk).update(managed=managed, **more)

    def _values(self, row: Row) -> Values | None:
        """A row's settings that are not the default. None if they cannot be decrypted or parsed."""
        try:
            values = self.section.values(row)
        except (InvalidToken, ValidationError):
            return None
        fields, defaults = self.fields(_kind(row)), self.defaults(_kind(row))
        return {
            name: written(fields[name], value)
            for name, value in values.items()
            if name in fields
            and value not in (None, "", [], _default(fields[name], defaults, name))
        }

    def _nameless(self, row: Row) -> Values:
        return (self._values(row) or {}) | {"name": ""}

    def _secrets(self, row: Row, *values: Values) -> set[str]:
        fields = self.fields(_kind(row))
        return {name for own in values for name in own if is_secret(fields[name], own[name])}

    def _variable(self, row: Row, name: str) -> str:
        return re.sub(r"[^A-Z0-9]+", "_", f"lowtide {self.section.noun} {row} {name}".upper())

    def _identity(self, row: Row) -> tuple[str, ...]:
        return (*(getattr(row, name) for name in self.section.identity), _kind(row))

    def _title(self, row: Row) -> str:
        kind = _kind(row) or getattr(row, "team", "")
        return f"{self.section.noun} {row}{f' ({kind})' if kind else ''}"


def _default(described: forms.Field, defaults: Values, name: str) -> Any:
    return defaults.get(name, False if isinstance(described, forms.BooleanField) else None)


def _kind(row: object) -> str:
    return getattr(row, "kind", "")


def _references(row: object) -> Values:
    return dict(getattr(row, "references", None) or {})
