"""Sends a message to one address through Apprise, and says why that failed without showing a secret."""

import logging
import re
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.conversion import convert_between
from apprise.logger import NotifyLogEntry

from daemon.notifier.items import ENDING_RANK, NOTICE_RANK, Item
from daemon.notifier.message import Message, fold
from daemon.notifier.settings import NotifierSettings, Recipient
from slabwatch.commands.output import plain
from slabwatch.errors import SlabwatchError
from slabwatch.site.secret_files import read_secret

ANSWER_S = 25.0
"""The least wait for a service's answer. One that is given up on may still deliver, and so send twice."""
TYPES = {NOTICE_RANK: NotifyType.WARNING, 1: NotifyType.FAILURE, 2: NotifyType.WARNING}
TYPES |= {ENDING_RANK: NotifyType.SUCCESS}
MENTIONING_SERVICES = ("DingTalk",)
"""The services whose addresses are people to mention in one message, which is taken or refused whole."""
SAFE_DETAIL = re.compile(
    r"(?<=\d\] )[A-Z][a-z ]+|timed out|certificate verify failed|WRONG_VERSION_NUMBER|(?<=\()[45]\d\d(?=, b)"
)
"""What may be shown of a socket's error, which quotes the URL: the system's reason, or an SMTP code."""


class Destination:
    """One address of a recipient. Each has its own queue, so one that fails affects no other."""

    def __init__(self, name: str, recipient: Recipient, url: str) -> None:
        self.name, self.recipient = name, recipient
        # With a time limit, Apprise sends from a pool of threads that a few hung services could fill.
        asset = AppriseAsset(
            app_id="Slabwatch", app_desc="Slabwatch", interpret_emojis=False, service_timeout=0
        )
        service = Apprise.instantiate(url, asset=asset)
        if service is None:
            raise SlabwatchError(
                f"recipients.{name}: Apprise cannot use the URL; check its form, such as json://HOST/PATH"
                " for a webhook, and write any / ? # or @ in a password as %2F %3F %23 or %40"
            )
        # The queue does the retrying, and needs to hear of every failure.
        service.retry, service.optional = 0, False
        has_several = len(service) > 1 and str(service.service_name) not in MENTIONING_SERVICES
        if has_several or getattr(service, "cc", None) or getattr(service, "bcc", None):
            raise SlabwatchError(
                f"recipients.{name}: the URL names several addresses, so if one failed the others would get"
                " each message again and again; list them under `to` instead, as in to: [FIRST, SECOND]"
            )
        service.socket_read_timeout = max(service.socket_read_timeout, ANSWER_S)
        self._service, self._apprise = service, Apprise(service, asset=asset)
        parts = re.split(r"[?&]\w+=|[/:@?&=#,]", url.partition("://")[2])
        forms = {form for part in parts for form in (part, unquote(part), quote(unquote(part), safe=""))}
        self._secrets = sorted(filter(None, forms), key=len, reverse=True)

    @property
    def service_name(self) -> str:
        return str(self._service.service_name)

    @property
    def has_address(self) -> bool:
        """Whether the URL gives the service an address. Apprise drops one that it cannot use."""
        return bool(getattr(self._service, "targets", None))

    def send(self, items: Sequence[Item]) -> str | None:
        """Send the items as one message. Return None if the service took it, or else the reason."""
        message = fold(items, self._fits, has_title=self._service.title_maxlen > 0)
        kind = TYPES.get(message.rank, NotifyType.INFO)
        # Declaring the body as text makes Apprise escape it for a service that takes HTML or Markdown.
        with self._apprise.notify(
            message.body, message.title, kind, NotifyFormat.TEXT, log_level=logging.DEBUG
        ) as result:
            return None if result else self._reason(result.logs())

    def _fits(self, message: Message) -> bool:
        service = self._service
        sent_as = service.resolve_format(NotifyFormat.TEXT)
        body = convert_between(NotifyFormat.TEXT, sent_as, message.body)  # type: ignore[no-untyped-call]
        text = f"{message.title}\r\n{body}".strip()
        size = len(text.encode()) if service.maxlen_in_bytes else len(text)
        has_few_lines = not service.body_max_line_count or text.count("\n") < service.body_max_line_count
        return size <= service.body_maxlen - service.body_reserved and has_few_lines

    def _reason(self, entries: Iterable[NotifyLogEntry]) -> str:
        """Join Apprise's warnings, with every part of the URL blanked, since any part may be the secret."""
        sentences = []
        for entry in entries:
            if entry.level in ("WARNING", "ERROR"):
                sentences.append(entry.message.rstrip("."))
            elif entry.message.startswith("Socket Exception"):
                sentences += SAFE_DETAIL.findall(entry.message)[:1]
        reason = "; ".join(dict.fromkeys(sentences)) or "the service did not take the message"
        for secret in self._secrets:
            # A short part is blanked only as a whole word, or it would blank pieces of ordinary words.
            pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            reason = re.sub(pattern, "***", reason, flags=re.IGNORECASE)
        return plain(reason)[:300]


def destinations(settings: NotifierSettings) -> list[Destination]:
    """Make a destination for each address of each recipient. Nothing is sent."""
    # Apprise's log shows secrets, so it goes nowhere. Only its debugging lines say why a connection failed.
    logging.getLogger("apprise").propagate = False
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    made = []
    for name, recipient in settings.recipients.items():
        url = read_secret(recipient.url_file) if recipient.url_file else (recipient.url or "").strip()
        for address in dict.fromkeys(recipient.to):
            addressed = f"{url}{'&' if '?' in url else '?'}to={quote(address, safe='')}"
            made.append(Destination(f"{name} ({address})", recipient, addressed))
            if not made[-1].has_address:
                service = made[-1].service_name
                raise SlabwatchError(f"recipients.{name}.to: {service} cannot send to {address[:80]!r}")
        if not recipient.to:
            made.append(Destination(name, recipient, url))
    return made
