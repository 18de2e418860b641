"""Which engine runs which rows, and which of them are compared."""

SIZES = ("0", "200", "2000")
APPROVAL, FAN_OUT, BUSY, EVENTS = "approval", "fan-out", "busy", "events"
BUSY_SESSIONS, BUSY_TURNS = 32, 2
# Name: the order that a runner gets.
ROWS = {
    **{size: {"size": int(size)} for size in SIZES},
    APPROVAL: {"work": "approval"},
    FAN_OUT: {"work": "fan_out"},
    BUSY: {"sessions": BUSY_SESSIONS, "turns": BUSY_TURNS},
    EVENTS: {"work": "approval", "events": True},
}
TIMED = (*SIZES, APPROVAL, FAN_OUT)

OURS, PYDANTIC, FLOOR = "turnkeep", "Pydantic AI", "empty workflow"
CACHED, ONCE = "turnkeep, session cached", "turnkeep, once tools"
CLOSED = "turnkeep, to the workflow's close"
# Name: module, options, the rows that it runs.
ENGINES = {
    OURS: ("ours", {}, (*TIMED, EVENTS)),
    CACHED: ("ours", {"warm": True}, ("2000",)),
    ONCE: ("ours", {"effect": "once"}, SIZES),
    CLOSED: ("ours", {"to_close": True}, ("0", APPROVAL, FAN_OUT, BUSY)),
    "turnkeep, worker apart": ("ours", {"apart": True}, SIZES),
    PYDANTIC: ("pydantic_ai_temporal", {}, (*TIMED, BUSY, EVENTS)),
    "LangGraph": ("langgraph_postgres", {}, TIMED),
    "DBOS": ("dbos_postgres", {}, TIMED),
    FLOOR: ("floor", {}, ("0",)),
    "skeleton": ("skeleton", {}, SIZES),
}

_ABOUT = {
    "0": "empty session",
    "200": "200 messages",
    "2000": "2,000 messages",
    APPROVAL: "an approval",
    FAN_OUT: "a fan-out",
}
_HOW = {OURS: "", ONCE: ", `once` tools", CLOSED: ", until the workflow closes"}


def _faster_than(peer, *rows, ours=OURS):
    return {
        f"Faster than {peer}, {_ABOUT[row]}{_HOW[ours]}": ((peer, row), (ours, row)) for row in rows
    }


# Name: whose time, over whose.
RATIOS = {
    **_faster_than(PYDANTIC, "0", "200", APPROVAL, FAN_OUT),
    **_faster_than(PYDANTIC, "0", ours=ONCE),
    **_faster_than(PYDANTIC, "0", APPROVAL, FAN_OUT, ours=CLOSED),
    **_faster_than("LangGraph", *TIMED),
    **_faster_than("DBOS", *TIMED),
    "Slower than an empty workflow": ((OURS, "0"), (FLOOR, "0")),
    "Slower than an empty workflow, until the workflow closes": ((CLOSED, "0"), (FLOOR, "0")),
    "A seen session of 2,000 over an empty one": ((CACHED, "2000"), (OURS, "0")),
    "Turns a second over Pydantic AI's": ((PYDANTIC, BUSY), (CLOSED, BUSY)),
    "The skeleton faster than LangGraph, 200 messages": (("LangGraph", "200"), ("skeleton", "200")),
    "The skeleton faster than LangGraph, 2,000 messages": (
        ("LangGraph", "2000"),
        ("skeleton", "2000"),
    ),
}
