"""When a subscription's weeks end: at its own local hour, so some have 167 or 169 hours."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from lowtide.reports.models import Subscription
from lowtide.units import DAY, to_datetime, to_time

SHORTEST_WEEK = 6 * DAY  # Moving the day or the hour must not bring a second email in a week.


def last_week_end(subscription: Subscription, at: int) -> int:
    return max(end for end in _week_ends_around(subscription, at) if end <= at)


def next_week_end(subscription: Subscription, now: int) -> int:
    after = max(now, (subscription.reported_until or 0) + SHORTEST_WEEK)
    return min(end for end in _week_ends_around(subscription, after) if end > after)


def _week_ends_around(subscription: Subscription, at: int) -> list[int]:
    """A local hour that daylight saving skips moves an hour later. A repeated one counts once."""
    zone = ZoneInfo(subscription.zone)
    today = to_datetime(at).astimezone(zone).date()
    day = today + timedelta(subscription.weekday - today.weekday())
    days = (day + timedelta(weeks=weeks) for weeks in range(-2, 3))
    return [to_time(datetime.combine(one, time(subscription.hour), zone)) for one in days]
