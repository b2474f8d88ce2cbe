"""Groups a fleet's changes by their cause: the same difference, or else like steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lowtide.analysis.distributions import binomial_at_least
from lowtide.analysis.interval import CONFIDENCE_TO_CALL
from lowtide.analysis.rollouts.differences import IMAGE, Image, ReleaseDifference
from lowtide.analysis.rollouts.pooling import CALLED
from lowtide.analysis.rollouts.scan import FEWEST, Activity, Step, find_clusters
from lowtide.analysis.verdicts.result import Verdict
from lowtide.units import HOUR, WEEK, to_datetime

PAUSE_SECONDS = (
    4 * WEEK
)  # A sidecar waits for each pod's next restart. Later, it is another rollout.
SIZE_PAUSE_SECONDS = 6 * HOUR
# An image with this many versions in a week is deployed routinely.
ROUTINE_VERSIONS, ROUTINE_SECONDS = 3, WEEK
FALSE_CALLS = (1 - CONFIDENCE_TO_CALL) / 2  # Of verdicts, in each direction.
_PLACE = re.compile(r"[-_.](prod(uction)?|stag(ing|e)|dev|test|qa|uat|canary|preview|primary)\b.*")
_RELEASE_NUMBER = re.compile(r"v?\d{1,3}(\.\d+)+([-+_]\D.*)?")  # Not a commit, a date or a build.


@dataclass(eq=False, slots=True)
class WorkloadChange:
    """One workload's verdict, or its step, or both."""

    workload: int
    name: str
    at: int
    is_sidecar: bool = False
    comparison: int | None = None
    finding: int | None = None
    verdict: str = Verdict.TOO_EARLY
    title: str = ""  # The annotation's title, if a person wrote it.
    step: Step | None = None
    differences: dict[str, ReleaseDifference] = field(default_factory=dict)  # By key.


class ChangeGroup(NamedTuple):
    key: str  # Empty for a group of similar steps.
    name: str
    changes: list[WorkloadChange]


def group_changes(
    changes: Sequence[WorkloadChange],
    activity: Activity,
    decide_together: Callable[[list[WorkloadChange]], bool],
) -> list[ChangeGroup]:
    """`decide_together` says whether their pooled verdict is that memory moved."""
    candidates = sorted(_by_difference(changes), key=_precedence)
    versions = _versions(candidates)
    groups, taken = [], set[WorkloadChange]()
    for key, own in candidates:
        own = [one for one in own if one not in taken]
        if len({one.workload for one in own}) >= FEWEST and (
            _is_planned(key, own, versions) or _many_moved(own) or decide_together(own)
        ):
            groups.append(ChangeGroup(key, _name([one.differences[key] for one in own]), own))
            taken.update(own)
    moved = [(one, one.step) for one in changes if one.step and one not in taken]
    for cluster in find_clusters([step for _, step in moved], activity):
        own, is_up = [moved[n][0] for n in cluster], moved[cluster[0]][1].change > 0
        groups.append(ChangeGroup("", _step_name(own, is_up), own))
    return groups


def app_of(name: str) -> str:
    """A workload's name without its environment suffix: api for both api and api-staging."""
    return _PLACE.sub("", name.casefold())


def _by_difference(changes: Sequence[WorkloadChange]) -> Iterator[tuple[str, list[WorkloadChange]]]:
    by_key = defaultdict(list)
    for change in sorted(changes, key=lambda one: one.at):
        for key in change.differences:
            by_key[key].append(change)
    for key, same in by_key.items():
        is_common = same[0].differences[key].is_size and not same[0].is_sidecar
        pause = SIZE_PAUSE_SECONDS if is_common else PAUSE_SECONDS
        for own in _by_repository(key, same):
            run = own[:1]
            for change in own[1:]:
                if change.at - run[-1].at > pause:
                    yield key, run
                    run = []
                run.append(change)
            yield key, run


def _by_repository(key: str, changes: list[WorkloadChange]) -> list[list[WorkloadChange]]:
    """Mirrors have istio/proxyv2 as istio-release/proxyv2 or proxyv2. shop/api is not bank/api."""
    if changes[0].differences[key].subject != IMAGE or all(one.is_sidecar for one in changes):
        return [changes]
    folders = [Image.parse(one.differences[key].new).folder for one in changes]
    known = Counter(filter(None, folders))
    roots = {one: min((root for root in known if root in one), key=len) for one in known}
    roots[""] = roots[known.most_common(1)[0][0]] if known else ""
    parted = defaultdict(list)
    for folder, change in zip(folders, changes, strict=True):
        parted[roots[folder]].append(change)
    return list(parted.values())


def _precedence(candidate: tuple[str, list[WorkloadChange]]) -> tuple[bool, int, str]:
    """A setting that came with a new image says more than the image."""
    key, changes = candidate
    difference = changes[0].differences[key]
    return difference.subject == IMAGE or difference.is_size, -len(changes), key


def _versions(candidates: list[tuple[str, list[WorkloadChange]]]) -> dict[str, list[int]]:
    """When each version of each shared image first appeared."""
    versions = defaultdict(list)
    for key, changes in candidates:
        if (difference := changes[0].differences[key]).subject == IMAGE:
            versions[Image.parse(difference.new).name].append(changes[0].at)
    return versions


def _is_planned(key: str, changes: list[WorkloadChange], versions: Mapping[str, list[int]]) -> bool:
    """Whether a shared change is a planned rollout, worth following even if it moves nothing."""
    difference, apps = changes[0].differences[key], {app_of(one.name) for one in changes}
    if difference.subject != IMAGE:
        return len(apps) >= FEWEST
    image = Image.parse(difference.new)
    near = sum(abs(at - changes[0].at) <= ROUTINE_SECONDS for at in versions[image.name])
    if not all(one.is_sidecar for one in changes):
        # An app's own image also runs as api-worker and api-cron.
        apps = {image.name if app.startswith(image.name) else app for app in apps}
        if not _RELEASE_NUMBER.fullmatch(image.tag):
            return False
    return len(apps) >= FEWEST and near < ROUTINE_VERSIONS


def _many_moved(changes: list[WorkloadChange]) -> bool:
    """Whether more workloads moved than false verdicts would explain."""
    count = max(len({one.workload for one in changes if one.verdict == kind}) for kind in CALLED)
    return count >= FEWEST and binomial_at_least(count, len(changes), FALSE_CALLS) < FALSE_CALLS


def _name(differences: list[ReleaseDifference]) -> str:
    """Name a group after its most common difference."""
    return Counter(one.title for one in differences).most_common(1)[0][0]


def _step_name(changes: list[WorkloadChange], is_up: bool) -> str:
    title, count = Counter(one.title for one in changes).most_common(1)[0]
    if title and 2 * count > len(changes):
        return title
    first = to_datetime(min(one.at for one in changes))
    return f"Shared step {'up' if is_up else 'down'} from {first.day} {first:%b}"
