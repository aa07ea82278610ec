"""The owner's time zone."""

from contextlib import suppress
from functools import cache
from typing import Annotated

import tzlocal
from pydantic import AfterValidator

from headrace.calendar import zone
from headrace.settings import Environment, load


class TimezoneSettings(Environment):
    timezone: Annotated[str, AfterValidator(lambda name: zone(name).key)] | None = None


@cache
def owner_timezone() -> str:
    """HEADRACE_TIMEZONE, or else this machine's."""
    if chosen := load(TimezoneSettings).timezone:
        return chosen
    with suppress(LookupError, ValueError):
        return zone(tzlocal.get_localzone_name() or "UTC").key.removeprefix("Etc/UTC") or "UTC"
    return "UTC"
