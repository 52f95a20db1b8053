"""Reads and checks notify.yaml, which says who is told of which alerts, and when."""

import re
import unicodedata
from datetime import UTC, time, tzinfo
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from slabwatch.cases.priority import LOWEST_PRIORITY
from slabwatch.site.config import Redis, Settings, SitePath, load_settings
from slabwatch.times import TIME_OF_DAY, parse_zone

MAX_RECIPIENTS = 100


def _time_of_day(typed: object) -> time:
    found = re.fullmatch(TIME_OF_DAY, _narrow(typed))
    if not found:
        raise ValueError("expected a time on the 24-hour clock, such as 07:30")
    return time(int(found[1]) % 24, int(found[2]))


def _hours(typed: object) -> tuple[time, time]:
    try:
        start, end = map(_time_of_day, re.split(r"[-–—~]|to", _narrow(typed)))
    except ValueError:
        raise ValueError("expected two times on the 24-hour clock, such as 22:00-06:00") from None
    if start == end:
        raise ValueError("the hours begin and end at the same time; use lowest_priority to be told less")
    return start, end


def _narrow(typed: object) -> str:
    """Turn the full-width digits and colons of a Chinese or Japanese keyboard into ASCII."""
    return unicodedata.normalize("NFKC", str(typed)).strip()


def _is_a_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .'-]{0,59}", name):
        raise ValueError("expected a short name, such as `duty phone`, with its url on the next line")
    return name


Name = Annotated[str, AfterValidator(_is_a_name)]
Priority = Annotated[int, Field(ge=1, le=LOWEST_PRIORITY)]
OneOrMore = Annotated[
    tuple[str, ...], BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed)
]


class Recipient(Settings):
    """A person, group or program that is told of alerts."""

    url: str | None = Field(default=None, repr=False)
    url_file: SitePath | None = None
    to: OneOrMore = Field(default=(), max_length=MAX_RECIPIENTS)
    """Mail addresses or telephone numbers, each of which is sent its own copy through the URL."""
    sites: OneOrMore = ()
    """The only sites whose alerts are sent. If there are none, every site's are."""
    lowest_priority: Priority = LOWEST_PRIORITY
    urgent_priority: Priority = 1
    """Cases of this priority, or a more urgent one, are sent even in quiet hours."""
    quiet_hours: Annotated[tuple[time, time], PlainValidator(_hours)] | None = None
    daily_message: Annotated[time, PlainValidator(_time_of_day)] | None = None
    """When to say each day that the notifier is running, so that its silence is noticed."""

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if bool(self.url) == bool(self.url_file):
            raise ValueError("give either url or url_file")
        if ":/" in str(self.url_file):
            raise ValueError("url_file names a file that holds the URL; the URL itself belongs under url")
        return self

    def is_quiet_at(self, moment: time) -> bool:
        """Whether this local time of day lies in the quiet hours, which may run past midnight."""
        if self.quiet_hours is None:
            return False
        start, end = self.quiet_hours
        return start <= moment < end if start < end else not end <= moment < start

    def follows(self, site: str) -> bool:
        return not self.sites or site in self.sites


def _has_someone(recipients: object) -> object:
    if not recipients or not isinstance(recipients, dict):
        raise ValueError("expected at least one name, such as `duty phone:`, with its url on the next line")
    return recipients


class NotifierSettings(Settings):
    """The whole of notify.yaml."""

    name: Name = "main"
    """Notifiers that share a Redis need different names, and each then reads every alert."""
    redis: Redis = Field(default_factory=Redis)
    state_dir: SitePath = Field(default=Path("notify-state"), validate_default=True)
    timezone: Annotated[tzinfo, PlainValidator(parse_zone)] = UTC
    recipients: Annotated[dict[Name, Recipient], BeforeValidator(_has_someone)] = Field(
        max_length=MAX_RECIPIENTS
    )

    @model_validator(mode="after")
    def _has_a_zone_for_its_hours(self) -> Self:
        has_hours = any(each.quiet_hours or each.daily_message for each in self.recipients.values())
        if has_hours and "timezone" not in self.model_fields_set:
            raise ValueError("quiet_hours and daily_message need a timezone, such as Asia/Shanghai or UTC")
        return self


def load_notifier_settings(path: Path) -> NotifierSettings:
    """Read notify.yaml. Any fault in it raises a `SlabwatchError` that names the line or the key."""
    return load_settings(path, NotifierSettings, least="`recipients:`")
