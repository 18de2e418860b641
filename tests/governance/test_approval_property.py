"""What approval means, over generated tools, edits, quorums, steering and forks.

1. The arguments that run are those that the last approver was shown, or typed.
2. A secret runs as the model or an editor gave it, and is never shown.
3. Where the policy bars requesters, the call runs only on a quorum of others.

The real validators, edit rules, pending asks and turn machine run, with no server.
"""

import inspect
from decimal import Decimal
from functools import cache
from typing import Annotated
from uuid import uuid4

from hypothesis import event, given, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from tests.scenarios.script import Script
from turnkeep import InvalidDecision, InvalidInput, tool
from turnkeep.agents.signature import Signature
from turnkeep.core.arguments import MASK
from turnkeep.core.asks import edits
from turnkeep.core.asks.models import Decision
from turnkeep.core.turn import actions
from turnkeep.core.turn.gates import ValidCall

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Line(BaseModel):
    amount: Cents
    key: SecretStr
    memo: str = "none"


numbers, words = st.integers(0, 9), st.sampled_from(["a", "B", " c"])
secrets = st.sampled_from(["secret-1", "secret-2", "secret-3"])
lines = st.fixed_dictionaries({"amount": numbers, "key": secrets}, optional={"memo": words})
# By name: the annotation, and inputs for it.
PARAMETERS = {
    "plain": (int, numbers),
    "cents": (Cents, numbers),
    "lower": (Annotated[str, AfterValidator(lambda text: text.lower().strip())], words),
    "aliased": (Annotated[str, Field(alias="from")], words),
    "ref": (Annotated[str, Field(default_factory=lambda: uuid4().hex)], words),
    "token": (SecretStr, secrets),
    "price": (Decimal, st.sampled_from(["1.10", "1.123456789012345678", 2])),
    "line": (Line, lines),
    "lines": (list[Line], st.lists(lines, max_size=3)),
    "tags": (set[str], st.lists(words, unique=True)),
}
PEOPLE = ["ana", "bob", "eve", "sam"]


@cache
def tool_with(names):
    def pay(**values): ...

    pay.__annotations__ = {name: PARAMETERS[name][0] for name in names}
    pay.__signature__ = inspect.Signature(
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
            for name, annotation in pay.__annotations__.items()
        ]
    )
    return tool(pay)


def key_of(name):
    return "from" if name == "aliased" else name


def plain(value, reveal):
    """What the tool gets, as JSON."""
    if isinstance(value, SecretStr):
        return value.get_secret_value() if reveal else MASK
    if isinstance(value, BaseModel | dict):
        return {key_of(name): plain(item, reveal) for name, item in dict(value).items()}
    if isinstance(value, list | set):
        items = [plain(item, reveal) for item in value]
        return sorted(items) if isinstance(value, set) else items
    return str(value) if isinstance(value, Decimal) else value


@st.composite
def edited(draw, names, shown):
    args = dict(shown)
    for name in draw(st.sets(st.sampled_from(names), min_size=1, max_size=2)):
        how, key = draw(st.sampled_from(["replace", "inside", "inside", "omit"])), key_of(name)
        if how == "omit":
            del args[key]
        elif how == "inside" and name == "line":
            args[key] = {**args[key], "memo": draw(words)}
        elif how == "inside" and name == "lines":
            args[key] = draw(st.permutations(args[key]))[: draw(st.integers(0, 3))]
        else:
            args[key] = draw(PARAMETERS[name][1])
    return args


class Turn(Script):
    """A scenario whose one tool is real."""

    def __init__(self, pay, **approval):
        super().__init__()
        self.run, self.pay = self._run, pay
        self.tool("pay", "once", approval=approval)
        stand_in = self.run.validate

        def validate(name, args):
            found = stand_in(name, {})
            return ValidCall(
                "once",
                pay.check(args),
                pay.spec.schema,
                found.policies,
                requesters=found.requesters,
            )

        self.run.validate = validate

    @property
    def ask(self):
        (ask,) = self.run.pending.open
        return ask

    @property
    def validated(self):
        earlier = self.run.pending.edits.get(self.ask.id)
        return earlier.edit if earlier else self.run.journal.call_records[self.ask.call].validated

    def approve(self, by, args):
        run, ask, before, schema = self.run, self.ask, self.validated, self.pay.spec.schema
        decision = Decision(ask=ask.id, verdict="approve", by=by, args=args, at=run.now)
        if run.pending.is_new(decision, run.now):
            edit = None
            if args is not None:
                after = self.pay.check(edits.input_for(args, before, schema))
                edit = edits.reviewed(args, before, after, schema)
            run.pending.accept(decision, edit, run.now)
            run.publish()
            self.restart()


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.data())
def test_what_runs_is_what_its_approvers_saw_and_no_requester_is_among_them(data):
    draw = data.draw
    names = tuple(sorted(draw(st.sets(st.sampled_from(list(PARAMETERS)), min_size=2, max_size=3))))
    args = {key_of(n): draw(PARAMETERS[n][1]) for n in names if n != "ref" or draw(st.booleans())}
    quorum, allow_self = draw(st.integers(1, 2)), draw(st.booleans())
    turn = Turn(tool_with(names), quorum=quorum, allow_self=allow_self)

    requesters = {sender := draw(st.sampled_from(PEOPLE))}
    turn.send("Pay", by=sender)
    turn.steer("Pay me", by=draw(st.sampled_from(PEOPLE)))
    turn.restart()
    requesters |= {link.entry.body.by for link in turn.run.links}
    assert requesters == {sender}, "only the sender's own steer joins"
    turn.call("pay", args)
    if draw(st.booleans()):
        turn.fork(len(turn.run.links))
        turn.send(by=(other := draw(st.sampled_from([None, *PEOPLE]))))
        requesters.add(other)

    seen, secret = {}, args.get("token")
    for _ in range(8):
        if not isinstance(turn.run.action, actions.Wait):
            break
        shown, by = turn.ask.args, draw(st.sampled_from(PEOPLE))
        assert "secret-" not in repr(shown)
        edit = draw(st.none() | st.none() | edited(names, shown))
        try:
            turn.approve(by, edit)
        except (InvalidDecision, InvalidInput):
            continue
        seen[by] = shown, edit
        if edit and edit.get("token", MASK) != MASK:
            secret = edit["token"]
    if not isinstance(action := turn.run.action, actions.RunOnceTool):
        event("never approved")
        return

    source = turn.run.journal.call_records[action.call.key].validated.input
    _, values = Signature("pay", turn.pay.function, {}).bind(None, source)
    runs, revealed = plain(values, reveal=False), plain(values, reveal=True)

    def saw(shown, edit):
        return runs == shown if edit is None else matches(runs, edit, shown)

    assert saw(*seen[by]), "the last approver"
    approvers = {name for name, each in seen.items() if saw(*each)}
    assert len(approvers if allow_self else approvers - requesters) >= quorum
    assert MASK not in repr(revealed)
    assert revealed.get("token") == secret


def matches(runs, typed, shown):
    """Each value that runs was typed, or was left out of the edit and is as it was shown."""
    if isinstance(runs, dict):
        return all(
            matches(value, typed[key], (shown or {}).get(key))
            if key in typed
            else value == shown[key]
            for key, value in runs.items()
        )
    if isinstance(runs, list):
        return len(runs) == len(typed) and all(map(matches, runs, typed, [None] * len(runs)))
    return runs in (MASK, typed, str(typed))
