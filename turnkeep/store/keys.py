"""Every key's name. Ids are hashed, so any text is safe, and a session's keys share one slot.

A sub-agent's keys are in its root session's slot too, so that one script can write both.
"""

from dataclasses import dataclass
from functools import lru_cache

from turnkeep.core.ids import session_hash
from turnkeep.core.wire import digest


@dataclass(frozen=True, slots=True)
class TurnKeys:
    journal: str
    """Hash, and also the channel that signals new inputs. Its main fields are:

    request      the turn's request. Only an open turn has it.
    origin       the first run id of the workflow that may claim the journal
    writer       the random name of the current claim
    snapshot     the newest snapshot, and `version` its hash
    op           the random name of the last write, so that a repeat of it does nothing
    note:KEY     a call's record
    try:ID       a `once` attempt's intent marker, and later its result
    entered:ID   the claim that wrote that marker
    serial       the version of the newest inputs, and `cancel` if one of them is a cancel
    """
    events: str
    """Stream. Also the channel that signals each event."""
    changes: str
    """The channel that signals an ending or a change in the open asks."""
    secrets: str
    """Hash: by handle, the secret answers given to a root turn and its sub-agents."""


class SessionKeys:
    def __init__(self, app: str, hashed: str) -> None:
        slot, _, sub = hashed.partition(".")
        root = f"tk:{app}:{{{slot}}}:"
        self.hashed = hashed
        self._own = f"{root}{sub}:" if sub else root
        self.root_hash = slot
        self.root_meta = root + "meta"
        self.meta = self._own + "meta"
        """Hash: the session's id, head, origin, todo state and time of last use."""
        self.chain = self._own + "chain"
        """List: each entry's reference, then its bytes."""
        self.queue = self._own + "queue"
        """List of open turns. The first holds the session."""
        self.steers = self._own + "steers"
        """List: the queued turns whose messages may join the running turn."""
        self.delayed = self._own + "delayed"
        """Set: the open turns that are not due yet."""
        self.turns = self._own + "turns"
        """Hash of turn records."""
        self.order = self._own + "order"
        """Sorted set: the turns by time."""
        self.passes = self._own + "passes"
        """Hash: by turn, what its todo passes used."""
        self.unsent = root + "unsent"
        """Hash: a marker for each turn and ask that has changed since the database got it."""
        self.deleted = root + "deleted"
        """Hash: the session's deletions that the database has yet to apply. It outlives the rest."""
        self.asks = root + "asks"
        """Hash: by id, every ask, sub-agents' too. Fields `v:ID...` hold versions and the like."""
        self.open = root + "open"
        """Hash: each open ask, with the id of a decision that is on its way."""
        self.waits = root + "waits"
        """Hash: by turn, its sleeps and the events that it waits for, sub-agents' too."""
        self.notifications = root + "notifications"
        """Hash: those that no wait has consumed."""
        self.notified = root + "notified"
        """Sorted set: hashes of the keys of recent notifications, by time."""
        self.schedules = root + "schedules"
        """Hash: by id, the schedules that send to the session."""
        self.subs = root + "subs"
        """Set: each sub-agent's session hash and turn id."""

    @property
    def own(self) -> list[str]:
        """Those that each sub-agent's session has too."""
        queues = self.queue, self.steers, self.delayed
        return [self.meta, self.chain, self.turns, self.order, self.passes, *queues]

    @property
    def shared(self) -> list[str]:
        """Those that a session shares with its sub-agents' sessions, but for its schedules."""
        events = self.notifications, self.notified
        return [self.asks, self.open, self.subs, self.waits, self.unsent, *events]

    def turn(self, turn: str) -> TurnKeys:
        return _turn_keys(self._own, turn)


@lru_cache(maxsize=4096)
def _turn_keys(prefix: str, turn: str) -> TurnKeys:
    name = prefix + digest(turn)[:24]
    return TurnKeys(name + ":journal", name + ":events", name + ":changes", name + ":secrets")


_session_keys = lru_cache(maxsize=4096)(SessionKeys)


class Keys:
    def __init__(self, app: str) -> None:
        self._app = app
        self.prefix = f"tk:{app}:"
        self.shared = self.prefix + "{index}:"
        """The prefix of what spans sessions."""
        self.about = self.shared + "about"
        """Hash: facts about the whole app."""
        self.budgets = self.shared + "budgets"
        """Hash: by a tenant's hash, its budget."""

    def guards_messages(self, task_queue: str) -> str:
        """The field of `about` that is set while that queue's app has a message guard."""
        return f"guards-messages:{digest(task_queue)}"

    def catalog(self, task_queue: str) -> str:
        """The field of `about` that describes that queue's agents."""
        return f"catalog:{digest(task_queue)}"

    def session(self, session: str) -> SessionKeys:
        return self.at(session_hash(session))

    def at(self, hashed: str) -> SessionKeys:
        return _session_keys(self._app, hashed)
