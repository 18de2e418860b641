"""The guarantees, each a function of a `Trace`. To add one, decorate it with `@check`."""

import json
from collections import Counter, defaultdict
from itertools import groupby, pairwise

from tests.simulation.guards import SECRET, is_barred
from tests.simulation.trace import Consent
from tests.support.pairing import assert_paired
from turnkeep.core.ids import SUBSESSION

CHECKS = []
_RETRIED = ("flow_error", "model_failure")


def check(function):
    CHECKS.append(function)
    return function


def violations(trace):
    """What each failing check says, by its name."""
    found = {}
    for each in CHECKS:
        try:
            each(trace)
        except AssertionError as error:
            found[each.__name__] = str(error)
    return found


def _answered(trace):
    """Each call in any session, with the message that stands where its result should."""
    for links in trace.chains.values():
        bodies = [link.entry.body for link in links]
        for at, body in enumerate(bodies):
            for place, call in enumerate(body.calls if body.kind == "model" else [], at + 1):
                yield call, bodies[place] if place < len(bodies) else None


@check
def nothing_raises_unexpectedly(trace):
    assert not trace.errors, trace.errors[0]


@check
def every_turn_ends_and_leaves_nothing_open(trace):
    assert not trace.stuck, f"still waiting for {trace.stuck}"
    assert all(state.ended for state in trace.states.values()), "a record is open"
    assert not [ask.id for ask in trace.asks if ask.status == "open"], "an ask is open"
    for turn, result in trace.returned.items():
        if state := trace.states.get(turn):
            assert result["status"] == state.status, f"{result} is stored as {state.status}"
            assert (
                state.error_code
                in (None, "limit", "rejected", *(_RETRIED if trace.expected_output else ()))
                or state.status != "failed"
            ), f"{turn} failed: {state.error}"


@check
def each_once_try_runs_at_most_once(trace):
    tries = Counter(each.attempt for each in trace.executions if each.effect == "once")
    assert None not in tries, "a once tool ran outside its own activity"
    assert set(tries.values()) <= {1}, f"runs by try: {tries}"


@check
def a_once_call_runs_again_only_when_told_to_retry(trace):
    spent = Counter()
    for each in trace.story:
        if isinstance(each, Consent):
            spent[each.key] -= each.verdict == "retry"
        elif each.effect == "once":
            spent[each.key] += 1
            assert spent[each.key] <= 1, f"nobody asked to repeat {each}"


@check
def a_gated_call_runs_only_with_the_arguments_approved(trace):
    approved = []
    for each in trace.story:
        if isinstance(each, Consent):
            approved += [(each.key, each.args)] * (each.verdict == "approve")
        elif each.gated:
            assert (each.key, each.args) in approved, f"nobody approved {each}"


@check
def each_call_has_one_result(trace):
    pairs = list(_answered(trace))
    for call, result in pairs:
        assert getattr(result, "call_id", None) == call.id, f"{call} is followed by {result}"
    results = sum(x.entry.body.kind == "tool" for links in trace.chains.values() for x in links)
    assert results == len(pairs), f"{results} results for {len(pairs)} calls"


@check
def results_tell_the_truth(trace):
    told = {json.loads(call.args).get("tag"): result for call, result in _answered(trace)}
    retried = {e.key for e in trace.story if isinstance(e, Consent) and e.verdict == "retry"}
    keys = defaultdict(set)
    for each in trace.executions:
        tag = each.args["tag"]
        # A flow's retry makes a read again if it was stopped.
        if each.effect != "read" or not trace.expected_output:
            keys[tag].add(each.key)
        assert told.get(tag), f"the session has no word of {each}"
        if each.effect != "read" and each.key not in retried:
            assert not told[tag].text.startswith("Not run"), f"{each} is told as {told[tag]}"
    assert all(len(each) == 1 for each in keys.values()), "a call changed its idempotency key"
    assert len(set().union(*keys.values())) == len(keys), "two calls share an idempotency key"
    for tag, result in told.items():
        if result and result.text.startswith("did "):
            assert result.text == f"did {tag}", f"call {tag} has another's result"


@check
def each_call_starts_once_and_completes_once(trace):
    for turn, state in trace.states.items():
        seen = defaultdict(list)
        for event in trace.own_events(turn):
            if event.type in ("tool.started", "tool.completed"):
                seen[event.data["call"]].append(event.type)
        for types in seen.values():
            assert types == ["tool.started", "tool.completed"], f"a call of {turn} has {types}"
        entries = [link.entry for link in trace.chains[state.session]]
        results = sum(entry.turn == turn and entry.body.kind == "tool" for entry in entries)
        assert len(seen) == results, f"{turn} announced {len(seen)} of {results} calls"


@check
def one_turn_holds_the_session(trace):
    for sample in trace.samples:
        assert sample.running in ([], sample.queue[:1]), sample
        assert len(set(sample.queue)) == len(sample.queue), sample
    for links in trace.chains.values():
        writers = [turn for turn, _ in groupby(link.entry.turn for link in links)]
        assert len(set(writers)) == len(writers), f"turns interleave: {writers}"


@check
def the_revision_never_falls(trace):
    for before, after in pairwise(trace.samples):
        assert before.rev <= after.rev == after.entries, f"{before} became {after}"
        if before.queue[:1] == after.queue[:1]:
            assert before.seq <= after.seq, f"{before} became {after}"
    for links in trace.chains.values():
        assert all(b.entry.parent == a.ref for a, b in pairwise(links)), "the chain is broken"


@check
def each_message_is_kept_once(trace):
    for state in trace.states.values():
        bodies = [link.entry.body for link in trace.chains[state.session]]
        copies = sum(body.kind == "user" and body.text == state.text for body in bodies)
        # A retry sends a thread the same task again, if its sub-agent never started.
        taken = sum(
            bool(each.text and (each.started_at or each.merged_into))
            for each in trace.states.values()
            if (each.session, each.text) == (state.session, state.text)
        )
        assert copies == taken, f"{state.text!r} is in the session {copies} times"


@check
def each_stream_has_one_last_event(trace):
    for turn, events in trace.events.items():
        types = [event.type for event in events]
        assert types.count("turn.ended") == 1, f"{turn}: {types}"
        assert types[-1] == "turn.ended", f"{turn}: {types}"
        assert "turn.started" not in types[1:], f"{turn}: {types}"


@check
def each_ask_opens_once_and_closes_once(trace):
    for turn in trace.events:
        seen = defaultdict(list)
        for event in trace.own_events(turn):
            if event.type in ("ask.opened", "ask.closed"):
                seen[event.data["ask"]].append(event.type)
        for types in seen.values():
            assert types == ["ask.opened", "ask.closed"], f"an ask of {turn} has {types}"


@check
def deltas_minus_discards_are_the_messages(trace):
    for turn, state in trace.states.items():
        showing, said = {}, []
        for event in trace.own_events(turn):
            id_ = event.data.get("message_id")
            if event.type == "text.delta":
                showing[id_] = showing.get(id_, "") + event.data["text"]
                assert len(showing) == 1, f"new text came before the old was discarded: {showing}"
            elif event.type == "text.discarded":
                showing.pop(id_, None)
            elif event.type == "message":
                said.append(showing.pop(id_, ""))
                assert said[-1] == event.data["text"], f"{said[-1]!r} streamed for {event.data}"
        assert not showing, f"{showing} was neither finished nor discarded"
        entries = [link.entry for link in trace.chains[state.session] if link.entry.turn == turn]
        replies = [e.body for e in entries if e.body.kind == "model" and e.body.repeats is None]
        assert said == [reply.text for reply in replies if reply.finish != "refused"], said


@check
def every_model_request_is_validly_paired(trace):
    for request in trace.requests:
        assert_paired(request)


@check
def the_state_is_that_of_the_calls_in_the_chain(trace):
    effects = {each.args["tag"] for each in trace.executions if each.effect != "read"}
    for session, links in trace.chains.items() if trace.guarded else ():
        if SUBSESSION in session:
            assert not [link for link in links[1:] if link.entry.state], "a sub-agent changed it"
            continue
        state, tags = None, []
        for entry in (link.entry for link in links):
            state = entry.state or state
            if entry.body.kind == "tool" and entry.body.text.startswith("did "):
                tags += effects & {int(entry.body.text.split()[1])}
            assert state == {"tags": tags}, f"revision {entry.rev} has {state}, after {tags}"


@check
def no_call_runs_that_a_guard_rejects(trace):
    barred = [each for each in trace.executions if trace.guarded and is_barred(each.args)]
    assert not barred, f"{barred[0]} ran"


@check
def no_reader_sees_what_a_guard_keeps_out(trace):
    assert SECRET not in repr([trace.states, trace.events, trace.chains, trace.returned])


@check
def a_flow_returns_what_it_would_undisturbed(trace):
    assert trace.output == trace.expected_output, f"{trace.output} for {trace.expected_output}"
