"""The states of a connection to a machine, and the one table of changes between them."""

from __future__ import annotations

from enum import Enum, auto


class Contact(Enum):
    """How the dispatcher stands with a machine."""

    CONNECTING = auto()  # the first try is under way
    RECONNECTING = auto()  # the same, for a machine that an earlier dispatcher left trials on
    NOT_ANSWERING = auto()  # it has never been up, and trials still wait for it
    ABSENT = auto()  # it has never been up, and is tried without being waited for
    UP = auto()
    CUT_OFF = auto()  # it has been up, so it is waited for
    FAILED = auto()  # it refused the login or makes no sense, so it is tried only twice more

    @property
    def word(self) -> str:
        """As `status` shows it."""
        words = {"CONNECTING": "connecting", "RECONNECTING": "connecting", "UP": "up"}
        return "failed" if self is Contact.FAILED else words.get(self.name, "unreachable")

    def after(self, change: Change) -> Contact:
        return _TABLE[change].get(self, _TABLE[change][None])


class Change(Enum):
    """What can happen to a connection."""

    EXPECTED = auto()  # the journal has open attempts there
    AGREED = auto()  # a link is open, and both sides know what runs there
    DROPPED = auto()  # a try failed, or a link ended
    TIRED = auto()  # the same, after several tries or ten seconds
    REFUSED = auto()


NEVER_UP = (Contact.CONNECTING, Contact.NOT_ANSWERING, Contact.ABSENT)

# For each change: the state that follows each state. None stands for all that are not listed.
_TABLE: dict[Change, dict[Contact | None, Contact]] = {
    Change.EXPECTED: {None: Contact.RECONNECTING},
    Change.AGREED: {None: Contact.UP},
    Change.DROPPED: {None: Contact.CUT_OFF} | dict.fromkeys(NEVER_UP, Contact.NOT_ANSWERING),
    Change.TIRED: {None: Contact.CUT_OFF} | dict.fromkeys(NEVER_UP, Contact.ABSENT),
    Change.REFUSED: {None: Contact.FAILED},
}
