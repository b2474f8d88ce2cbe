"""The treemap's tiles: memory reserved, what of it is reclaimable, and what is at risk."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from django.http import HttpResponse, JsonResponse

from lowtide.analysis.advice.model import Action
from lowtide.analysis.finding import Severity
from lowtide.findings.models import URGENCY, Finding, needs_attention
from lowtide.ingest.retirement import GONE_SECONDS
from lowtide.reclaim.totals import COUNTED, Ledger, LedgerLine, add_up
from lowtide.reclaim.wording import gib, worth
from lowtide.totals.blocks import USED
from lowtide.totals.members import SummedWorkload, SummedWorkloads
from lowtide.units import DAY
from lowtide.web.common.access import PageRequest, page, url_pattern
from lowtide.web.common.reuse import shared
from lowtide.web.fleet.charts.view import chosen_members, group_of

MOST_TILES = 350  # Smaller ones could not be seen, and are joined in each group.
MOST_TROUBLED = 100  # Tiles with findings, drawn however small they are.
MOST_GROUPS = 24
RISKS = (Severity.URGENT, Severity.WARNING, "none", None)  # The worst first; None is unknown.


class Tile(NamedTuple):
    member: SummedWorkload
    size: int
    is_reserved: bool  # False if the tile's size is its use.
    reclaimable: int | None
    risk: str | None


@page()
def treemap(request: PageRequest) -> HttpResponse:
    return JsonResponse(_treemap(request))


@shared
def _treemap(request: PageRequest) -> dict[str, Any]:
    members, by = chosen_members(request)
    ledger = Ledger(request.organization, members.chosen)
    tiles = _tiles(members, {line.workload_id: line for line in ledger.lines})
    tiles.sort(key=lambda tile: -tile.size)
    troubled = [tile for tile in tiles if tile.risk in RISKS[:2]]
    troubled = sorted(troubled, key=lambda tile: RISKS.index(tile.risk))[:MOST_TROUBLED]
    drawn = {tile.member.pk for tile in (*tiles[:MOST_TILES], *troubled)}
    labels = _labels(members, [tile.member.pk for tile in troubled])
    workload_url = url_pattern(request, "workload", 1)

    def group(about: dict[str, Any], own: list[Tile]) -> dict[str, Any]:
        small = [tile for tile in own if tile.member.pk not in drawn]
        small = small if len(small) > 1 else []
        joined = {tile.member.pk for tile in small}
        shown = [
            {
                "name": tile.member.key.title,
                "place": tile.member.key.place,
                "url": workload_url.format(tile.member.pk),
                "findings": labels[tile.member.pk],
                **dict(zip(Tile._fields[1:], tile[1:], strict=True)),
            }
            for tile in own
            if tile.member.pk not in joined
        ]
        return about | {"tiles": shown + ([_joined(small, about["url"])] if small else [])}

    grouped = defaultdict(list)
    for tile in tiles:
        grouped["" if by == "workload" else tile.member.group].append(tile)
    largest = sorted(grouped.values(), key=lambda own: -sum(tile.size for tile in own))
    named = [] if by == "workload" else largest[:MOST_GROUPS]
    groups = [group(group_of(request, by, own[0].member), own) for own in named]
    if rest := largest[len(named) :]:
        name = f"{len(rest):,} others" if named else ""
        groups.append(group({"name": name, "url": None}, [x for own in rest for x in own]))
    totals = add_up([line for line in ledger.lines if line.reclaimable_bytes], ledger.prices)
    is_known = any(_reclaimable(line) is not None for line in ledger.lines)
    return {
        "groups": groups,
        "reclaimable": gib(totals.reclaimable.bytes) if is_known else None,
        "worth": worth(totals.reclaimable, totals.currency),
    }


def _tiles(members: SummedWorkloads, lines: dict[int, LedgerLine]) -> list[Tile]:
    if not members.workloads:
        return []
    findings = Finding.of(members.organization).filter(needs_attention(), severity__in=RISKS[:2])
    worst = dict(findings.order_by(URGENCY).values_list("workload", "severity"))
    is_current = members.is_running | members.is_job
    columns = (
        members.reserved,
        members.last[USED].astype(np.int64),
        is_current | members.is_unseen,
        members.edge - members.until <= GONE_SECONDS,
        is_current & (members.until - members.since >= DAY),
    )
    tiles = []
    for member, reserved, used, is_shown, is_recent, is_watched in zip(
        members.workloads, *(column.tolist() for column in columns), strict=True
    ):
        line = lines.get(member.pk)
        # A workload scaled to zero for the night still counts on the Reclaim page.
        if not member.retired and (is_shown or (is_recent and line and line.status in COUNTED)):
            risk = worst.get(member.pk, "none" if is_watched else None)
            tiles.append(Tile(member, reserved or used, reserved > 0, _reclaimable(line), risk))
    return [tile for tile in tiles if tile.size]


def _reclaimable(line: LedgerLine | None) -> int | None:
    """Return reclaimable bytes as the Reclaim page counts them, or None while the advice waits."""
    if not line or line.status not in COUNTED or not line.reserved_bytes:
        return None
    return None if line.action in (Action.WAIT, Action.FIX_FIRST) else line.reclaimable_bytes


def _labels(members: SummedWorkloads, ids: list[int]) -> defaultdict[int, list[str]]:
    labels = defaultdict(list)
    findings = Finding.of(members.organization).filter(needs_attention(), workload__in=ids)
    serious = findings.filter(severity__in=RISKS[:2]).order_by(-URGENCY)
    for finding in serious.only("workload", "kind", "cause", "delta_bytes", "evidence"):
        labels[finding.workload_id].append(finding.label)
    return labels


def _joined(tiles: list[Tile], url: str | None) -> dict[str, Any]:
    """Merge small tiles into one. Its waste or risk is unknown if that of most of its area is."""
    size = sum(tile.size for tile in tiles)
    is_advised = sum(tile.size for tile in tiles if tile.reclaimable is not None) > size / 2
    is_watched = sum(tile.size for tile in tiles if tile.risk) > size / 2
    risk = min((tile.risk for tile in tiles), key=RISKS.index)
    return {
        "name": f"{len(tiles):,} smaller",
        "place": "",
        "url": url,
        "findings": [],
        "size": size,
        "is_reserved": any(tile.is_reserved for tile in tiles),
        "reclaimable": sum(tile.reclaimable or 0 for tile in tiles) if is_advised else None,
        "risk": risk if is_watched or risk in RISKS[:2] else None,
    }
