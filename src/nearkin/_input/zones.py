"""Time zones by name: "UTC", an offset such as "+01:00", or one such as "Europe/Paris"."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from nearkin._input.matrix import Floats

DAY = 86_400  # seconds
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# The seconds since 1970 that a datetime can hold in any zone.
_FIRST, _LAST = ((datetime(year, 1, 1, tzinfo=UTC) - _EPOCH).total_seconds() for year in (2, 9999))


def name_of(zone: tzinfo) -> str | None:
    """None for a zone that neither has a name nor keeps one offset."""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset)).removeprefix("UTC") or "UTC"
    return getattr(zone, "key", None) or getattr(zone, "zone", None)  # in zoneinfo, and in pytz


def zone_named(name: str) -> tzinfo:
    if name.startswith(("+", "-")):
        return datetime.strptime(name, "%z").tzinfo or UTC
    return UTC if name == "UTC" else ZoneInfo(name)


def zone_of(times: Sequence[datetime]) -> str:
    """The zone that these times share, or else the first whose clocks showed them all, or else UTC.

    Text has only an offset, which changes with summer time.
    """
    names = {name_of(time.tzinfo or UTC) for time in times}
    if len(names) == 1 and (name := names.pop()):
        return name
    # Clocks change at most once a day, so one time for each day and offset will do.
    shown = {(time.date(), time.utcoffset()): time for time in sorted(times) if 1 < time.year < 9999}
    for name in sorted(name for name in available_timezones() if "/" in name):
        zone = ZoneInfo(name)
        if all(time.astimezone(zone).utcoffset() == offset for (_, offset), time in shown.items()):
            return name
    return "UTC"


def local_seconds(seconds: Floats, name: str) -> Floats:
    """From seconds since 1970 in UTC to those that the zone's clocks showed. NaN stays NaN."""
    zone = zone_named(name)
    if (fixed := zone.utcoffset(None)) is not None:
        return seconds + fixed.total_seconds()

    def offsets_at(moments: Floats) -> Floats:
        times = (_EPOCH + timedelta(seconds=moment) for moment in moments.clip(_FIRST, _LAST).tolist())
        return np.array(
            [(time.astimezone(zone).utcoffset() or timedelta()).total_seconds() for time in times]
        )

    moments = np.nan_to_num(seconds).clip(_FIRST, _LAST)
    starts, day = np.unique(moments // DAY * DAY, return_inverse=True)
    at_start = offsets_at(starts)
    offsets = at_start[day]
    changing = (at_start != offsets_at(starts + DAY))[day]
    offsets[changing] = offsets_at(moments[changing])
    return seconds + offsets
