"""What a run leaves for the checks: plain records, with nothing of the harness in them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Execution:
    tool: str
    effect: str
    gated: bool
    key: str
    args: dict
    attempt: str | None
    """The try that Temporal scheduled, for a `once` tool."""


@dataclass(frozen=True)
class Consent:
    """A person's first decision on an ask, or a lookup's answer."""

    key: str
    verdict: str
    args: dict | None = None


@dataclass(frozen=True)
class Sample:
    """The session just after a write."""

    rev: int
    entries: int
    queue: list[str]
    running: list[str]
    seq: int
    """Of the holder's snapshot."""


@dataclass
class Trace:
    guarded: bool = False
    expected_output: object = None
    """Set for a flow, whose last turn must have it as `output`."""
    output: object = None
    story: list[Execution | Consent] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    requests: list = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    """Who made each write."""
    struck: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    states: dict = field(default_factory=dict)
    """By turn, like `events` and `returned`."""
    events: dict = field(default_factory=dict)
    returned: dict = field(default_factory=dict)
    chains: dict = field(default_factory=dict)
    """Entries by session."""
    asks: list = field(default_factory=list)

    @property
    def executions(self):
        return [each for each in self.story if isinstance(each, Execution)]

    def own_events(self, turn):
        return [event for event in self.events[turn] if "subagent" not in event.data]
