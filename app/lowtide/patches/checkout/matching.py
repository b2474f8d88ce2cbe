"""Which manifest is a workload's. A checkout does not name its clusters, so paths must tell."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lowtide.patches.checkout.kustomize import Builds
from lowtide.patches.checkout.manifests import Manifest
from lowtide.patches.environments import environment_in, region_in, words
from lowtide.patches.target import Target

# These stand in paths and in clusters' names alike, and tell no cluster from another.
_COMMON = set(words("k8s kubernetes kube cluster clusters app apps main default base yaml yml"))


class UncertainError(Exception):
    """Why nothing is changed for a workload, as a clause."""


class Matcher:
    def __init__(self, builds: Builds, fleet: Iterable[Target], scopes: Iterable[str]) -> None:
        self._clusters = {frozenset(words(scope)) - _COMMON for scope in scopes}
        self._deployed: dict[str, list[Manifest]] = defaultdict(list)
        for manifest in builds.deployed:
            self._deployed[manifest.name].append(manifest)
        self._namesakes: dict[str, dict[tuple[str, ...], Target]] = defaultdict(dict)
        for target in fleet:
            self._namesakes[target.key.name][target.key[:3]] = target

    def manifest_of(self, target: Target) -> Manifest | None:
        """The target's manifest, or None if none has its name. Raises UncertainError."""
        named = [one for one in self._deployed[target.key.name] if _fits(target, one)]
        if not named:
            return None
        match self._best(target):
            case []:
                raise UncertainError(
                    f"{_routes(named)} seems to be for another environment or cluster"
                )
            case [manifest]:
                for other in self._twins(target):
                    if manifest in self._best(other):
                        raise UncertainError(f"{_routes([manifest])} could also be {_place(other)}")
                return manifest
            case several:
                raise UncertainError(f"it could be any of {_routes(several)}")

    def is_elsewhere(self, target: Target, paths: Sequence[Path]) -> bool:
        """Whether the paths name another environment, region or cluster, or a namesake's place."""
        said, own = _path_words(target, paths), _place_words(target)
        pairs = (
            (_environment(target), environment_in(said)),
            (region_in(words(target.key.scope)), region_in(said)),
        )
        others = {word for twin in self._twins(target) for word in _place_words(twin)} - own
        folders = (
            set(_path_words(target, [Path(part)])) - _COMMON for x in paths for part in x.parts
        )
        return (
            any(here and there and here != there for here, there in pairs)
            or bool(others.intersection(said))
            or any(
                one in self._clusters and not one <= {*own, *words(target.key.scope)}
                for one in folders
            )
        )

    def deployed_from(self, base: Manifest, target: Target) -> Target | None:
        """Another workload that has no overlay of its own, and so may run the base as it is."""
        others = (x for x in self._namesakes[base.name].values() if x.key[:4] != target.key[:4])
        return next((x for x in others if _fits(x, base) and not self._best(x)), None)

    def _twins(self, target: Target) -> list[Target]:
        namesakes = self._namesakes[target.key.name]
        return [other for place, other in namesakes.items() if place != target.key[:3]]

    def _best(self, target: Target) -> list[Manifest]:
        own = _place_words(target)
        scores = {
            one: len(own.intersection(_path_words(target, one.route)))
            + bool(one.namespace)
            + (one.kind == target.key.kind)
            for one in self._deployed[target.key.name]
            if _fits(target, one) and not self.is_elsewhere(target, _route_to_environment(one))
        }
        return [one for one, score in scores.items() if score == max(scores.values())]


def _route_to_environment(manifest: Manifest) -> tuple[Path, ...]:
    """A manifest's route up to the first environment, whose base may be another environment's."""
    for count, path in enumerate(manifest.route, 1):
        if environment_in(words(str(path))):
            return manifest.route[:count]
    return manifest.route


def _fits(target: Target, manifest: Manifest) -> bool:
    """Whether kind and namespace match where both are given. A Rollout fits a Deployment."""
    kind = manifest.kind if (target.key.kind, manifest.kind) == ("Deployment", "Rollout") else None
    pairs = (kind or target.key.kind, manifest.kind), (target.key.namespace, manifest.namespace)
    return all(ours == theirs or not (ours and theirs) for ours, theirs in pairs)


def _environment(target: Target) -> str | None:
    return environment_in(words(f"{target.environment} {target.key.namespace} {target.key.scope}"))


def _place_words(target: Target) -> set[str]:
    said = words(f"{target.key.scope} {target.key.namespace}")
    plain = {word for word in said if not environment_in([word])} - _COMMON
    return plain | set(filter(None, [_environment(target)]))


def _path_words(target: Target, paths: Iterable[Path]) -> list[str]:
    """The words in paths, less the workload's own name, which may hold a word such as `test`."""
    own_name = re.compile(rf"(?<![a-z0-9]){re.escape(target.key.name)}(?![a-z0-9])")
    return [word for path in paths for word in words(own_name.sub(" ", str(path)))]


def _place(target: Target) -> str:
    return f"{target.key.name} in {target.key.place or 'another place'}"


def _routes(manifests: list[Manifest]) -> str:
    names = list(dict.fromkeys(route_name(one) for one in manifests))
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")


def route_name(manifest: Manifest) -> str:
    return str(next(path for path in manifest.route if path != Path()))
