"""Makes whoever guesses at a password wait longer after each wrong guess."""

import time
from collections import OrderedDict
from dataclasses import dataclass

from slabwatch.site.users import User
from slabwatch.times import DAY_S

FREE_GUESSES = 5
"""The first wait comes after this many wrong passwords in a row."""
FIRST_WAIT_S, LONGEST_WAIT_S = 30.0, 900.0
"""The wait doubles from the first of these to the second, which allows about a hundred guesses a day."""
FORGOTTEN_AFTER_S = DAY_S
MOST_UNKNOWN_NAMES = 1000


@dataclass
class Guesses:
    """The wrong passwords that have been given in a row for one name."""

    count: int = 0
    last_at: float = 0.0

    def wait_s(self) -> float:
        """Return the time until another password may be tried, which is 0 if one may be tried now."""
        if self.count < FREE_GUESSES:
            return 0.0
        whole_s = min(FIRST_WAIT_S * 2.0 ** min(self.count - FREE_GUESSES, 20), LONGEST_WAIT_S)
        return max(0.0, self.last_at + whole_s - time.monotonic())

    def add(self) -> None:
        now = time.monotonic()
        self.count = 1 if now - self.last_at > FORGOTTEN_AFTER_S else self.count + 1
        self.last_at = now


class GuessLimit:
    """Counts wrong passwords by name. Behind a reverse proxy, the client's address would be everyone's."""

    def __init__(self) -> None:
        self._of_users: dict[User, Guesses] = {}
        self._of_unknown_names: OrderedDict[str, Guesses] = OrderedDict()

    def guesses(self, name_key: str, user: User | None) -> Guesses:
        """Return the count for a name, which a new password starts afresh.

        A name that no user has must wait too, or the wait would show which names exist. Such names are kept
        apart, so that a flood of them cannot push out the count of a real user.
        """
        if user:
            return self._of_users.setdefault(user, Guesses())
        if len(self._of_unknown_names) > MOST_UNKNOWN_NAMES:
            self._of_unknown_names.popitem(last=False)
        return self._of_unknown_names.setdefault(name_key, Guesses())
