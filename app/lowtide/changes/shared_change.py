"""The image or setting that a rollout's members changed, if they share one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lowtide.analysis.rollouts.differences import IMAGE, UNSET, Image, ReleaseDifference
from lowtide.changes.differences import OTHER_SETTINGS
from lowtide.changes.models import Difference, Rollout
from lowtide.changes.rollouts import members_of


class _Changed(NamedTuple):
    workload: int
    name: str
    key: str
    difference: ReleaseDifference


class SharedChange:
    def __init__(self, rollout: Rollout, found: list[_Changed], names: set[str]) -> None:
        key = rollout.key
        if not rollout.automatic:
            apps = Counter(key for key, _ in {(one.key, one.name) for one in found})
            images = {one.key for one in found if one.difference.subject == IMAGE}
            # One app's new tag is not what a person's rollout is about.
            ranked = [pair for pair in apps.most_common() if pair[0] not in images or pair[1] > 1]
            key = ranked[0][0] if ranked and 2 * ranked[0][1] > len(names) else ""
        own = [one for one in found if one.key == key]
        self.subject = own[0].difference.subject if own else ""
        self.is_size = bool(own) and own[0].difference.is_size
        self.workloads = {one.workload for one in own}
        self._olds = {self._plain(one.difference.old) for one in own}
        self._news = {self._plain(one.difference.new) for one in own}

    def is_old(self, setup: dict[str, str]) -> bool:
        return self._value(setup) in self._olds - self._news

    def is_new(self, setup: dict[str, str]) -> bool:
        return self._value(setup) in self._news

    def _value(self, setup: dict[str, str]) -> str | None:
        value = setup.get(self.subject, setup.get(OTHER_SETTINGS))
        return value and self._plain(value)

    def _plain(self, value: str) -> str:
        if self.subject != IMAGE or value == UNSET:
            return value
        image = Image.parse(value)
        return f"{image.name}:{image.tag or image.digest}"


def shared_changes(rollouts: Sequence[Rollout]) -> dict[int, SharedChange]:
    """Each rollout's shared change, by rollout id, in at most two queries."""
    organization = rollouts[0].organization_id
    members = members_of(organization).filter(rollout__in=rollouts)
    found, names = defaultdict(list), defaultdict(set)
    rows = Difference.of(organization).filter(comparison__member__in=members)
    whose = ("comparison__member__rollout", "comparison__workload", "comparison__workload__name")
    for pk, workload, name, key, *rest in rows.values_list(
        *whose, "key", *ReleaseDifference._fields
    ):
        found[pk].append(_Changed(workload, name, key, ReleaseDifference(*rest)))
    by_hand = members.filter(rollout__in=[one for one in rollouts if not one.automatic])
    for pk, name in by_hand.values_list("rollout", "workload__name"):
        names[pk].add(name)
    return {one.pk: SharedChange(one, found[one.pk], names[one.pk]) for one in rollouts}
