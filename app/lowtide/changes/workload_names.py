"""Finding a workload by what a person calls it."""

import re
from collections import defaultdict

from lowtide.accounts.models import Organization
from lowtide.fleet.models import Workload
from lowtide.sources.files.errors import quote
from lowtide.types import WorkloadKey
from lowtide.units import InputError

MAX_CHOICES = 10
_NONE = "-"


class WorkloadNames:
    """Resolves names, which may start with scope, namespace and kind, and end with a container.

    In full: prod/shop/Deployment:api/envoy, with `-` for a part that the workload lacks.
    """

    def __init__(self, organization: Organization | int) -> None:
        rows = Workload.of(organization).values_list("pk", *WorkloadKey._fields)
        self._keys = {pk: WorkloadKey(*fields) for pk, *fields in rows}
        self._called: defaultdict[str, set[int]] = defaultdict(set)
        # Spellings are worked out only for the names that are asked about.
        self._unspelt: defaultdict[str, list[int]] = defaultdict(list)
        for pk, key in self._keys.items():
            self._unspelt[_words(key.name)[-1]].append(pk)

    def path(self, pk: int) -> str:
        """A name that fits this workload alone."""
        scope, namespace, kind, name, container = self._keys[pk]
        plain = (scope, namespace, name, "" if container == name else container)
        paths = (
            "/".join(filter(None, plain)),
            _in_full(scope, namespace, name, container),
            _in_full(scope, namespace, f"{kind or _NONE}:{name}", container),
        )
        return next((path for path in paths if self.candidates(path) == {pk}), str(pk))

    def fitting(self, text: str) -> set[int]:
        for word in _words(text):
            for pk in self._unspelt.pop(word, ()):
                for spelling in _spellings(self._keys[pk]):
                    self._called[spelling].add(pk)
        return self._called.get(_tidy(text), set())

    def candidates(self, text: str) -> set[int]:
        return self.without_sidecars(self.fitting(text))

    def without_sidecars(self, ids: set[int]) -> set[int]:
        """Drop the sidecars of each app whose own container is among the ids."""
        own = {pk for pk in ids if self._keys[pk].container in ("", self._keys[pk].name)}
        apps = {self._keys[pk][:-1] for pk in own}
        return own | {pk for pk in ids if self._keys[pk][:-1] not in apps}

    def are_one_app(self, ids: set[int]) -> bool:
        return len({self._keys[pk][:-1] for pk in ids}) == 1

    def find(self, text: str) -> int:
        """The id of the one workload of that name, or else of that id."""
        found = self.candidates(text) or {pk for pk in self._keys if str(pk) == text}
        if not found:
            raise InputError(f"there is no workload {quote(text)}.")
        if len(found) > 1:
            choices = " or ".join(sorted(map(self.path, sorted(found)[:MAX_CHOICES])))
            raise InputError(f"{quote(text)} fits several workloads. Write {choices}.")
        return min(found)


def _spellings(key: WorkloadKey) -> set[str]:
    scope, namespace, kind, name, container = map(_tidy, key)
    places = {"", namespace, scope, _tidy(f"{scope}/{namespace}"), _in_full(scope, namespace)}
    return {
        f"{place}/{called}/{inside}".strip("/")
        for place in places
        for called in (name, f"{kind or _NONE}:{name}")
        for inside in ("", container or _NONE)
    }


def _in_full(*parts: str) -> str:
    return "/".join(part or _NONE for part in parts)


def _words(text: str) -> list[str]:
    return re.split("[/:]", _tidy(text))


def _tidy(path: str) -> str:
    return "/".join(part.strip() for part in path.casefold().split("/") if part.strip())
