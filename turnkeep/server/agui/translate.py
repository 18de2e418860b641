"""Translates a turn's events into AG-UI's, leaving out what the front end already has."""

from collections.abc import Iterator, Sequence

from ag_ui import core as ui

from turnkeep.core.asks.models import Ask
from turnkeep.core.turn.state import Event
from turnkeep.core.turn.waits import CLIENT_TOOL
from turnkeep.core.wire import JsonObject, canonical

UiEvents = Iterator[ui.BaseEvent]

_AS_CUSTOM = {
    "model.retrying",
    "prompt.reduced",
    "agent.changed",
    "todos.updated",
    "turn.steered",
    "tool.progress",
    "tool.waiting",
    "answer.withheld",
}


class EventTranslator:
    """Translates one run. Each run reads the turn from its start, so the server keeps no state."""

    def __init__(self, known: Sequence[ui.Message], resumed: Sequence[Ask]) -> None:
        self._messages = {message.id: message for message in known}
        replies = [message for message in known if isinstance(message, ui.AssistantMessage)]
        self._sent_length = {reply.id: len(reply.content or "") for reply in replies}
        self._sent_ids = {call.id for reply in replies for call in reply.tool_calls or ()}
        self._sent_ids.update(self._messages)
        self._has_result = {m.tool_call_id for m in known if isinstance(m, ui.ToolMessage)}
        self._front_end_calls: set[str] = set()
        self._resumed_asks = {ask.id for ask in resumed}
        """Until these asks have opened, events belong to earlier runs."""
        self._replies: dict[str, ui.AssistantMessage] = {}
        self._last_reply: dict[str | None, str] = {}
        self._calls: dict[str, ui.ToolCall] = {}
        self._subagent_names: dict[str, str] = {}
        self._open_texts: dict[str, str | None] = {}
        self._open_subagents: list[str] = []
        self.closed_asks: set[str] = set()

    def translate(self, event: Event) -> list[ui.BaseEvent]:
        events = list(self._translate(event.type, event.data, event.data.get("subagent")))
        if self._resumed_asks:
            events, self._open_texts, self._open_subagents = [], {}, []
        if event.type == "ask.opened":
            self._resumed_asks.discard(event.data["ask"])
        return events

    def close(self, interrupts: Sequence[ui.Interrupt] = ()) -> UiEvents:
        """End every open message and sub-agent, as AG-UI requires before a run finishes."""
        for id_ in list(self._open_texts):
            yield from self._end_text(id_)
        for interrupt in interrupts:
            yield from self._start_subagent(interrupt.subagent_run_id)
        while self._open_subagents:
            subagent = self._open_subagents.pop()
            ids = [each.id for each in interrupts if each.subagent_run_id == subagent]
            outcome = ui.SubagentFinishedSuspendedOutcome(interrupt_ids=ids or None)
            yield ui.SubagentFinishedEvent(subagent_run_id=subagent, outcome=outcome)

    def snapshot(self) -> ui.MessagesSnapshotEvent:
        messages = [message.model_copy(deep=True) for message in self._messages.values()]
        return ui.MessagesSnapshotEvent(messages=messages)

    def _translate(self, type_: str, data: JsonObject, subagent: str | None) -> UiEvents:
        if type_ == "text.delta":
            reply = self._reply(data["message_id"], subagent)
            yield from self._emit_text(reply, (reply.content or "") + data["text"])
        elif type_ == "message":
            self._last_reply[subagent] = data["message_id"]
            if data["text"]:
                yield from self._emit_text(self._reply(data["message_id"], subagent), data["text"])
            yield from self._end_text(data["message_id"])
        elif type_ == "text.discarded":
            # AG-UI has no event that retracts text, but a snapshot replaces every message.
            yield from self._end_text(data["message_id"])
            if self._messages.pop(data["message_id"], None):
                yield self.snapshot()
        elif type_ == "tool.started":
            yield from self._call(data, subagent)
        elif type_ == "tool.completed":
            yield from self._result(data, subagent)
        elif type_ == "tool.waiting" and data["event"] == CLIENT_TOOL + data["call"]:
            self._front_end_calls.add(data["call"])
        elif type_.startswith("ask."):
            self._note_ask(type_, data)
        elif type_ == "subagent.started" and subagent:
            self._subagent_names[subagent] = data["agent"]
            yield from self._start_subagent(subagent)
        elif type_ == "subagent.ended" and subagent:
            yield from self._end_subagent(subagent, data)
        elif type_ in _AS_CUSTOM:
            yield from self._start_subagent(subagent)
            yield ui.CustomEvent(name=f"turnkeep.{type_}", value=data, subagent_run_id=subagent)

    def _reply(self, id_: str, subagent: str | None) -> ui.AssistantMessage:
        if id_ not in self._replies:
            reply = ui.AssistantMessage(id=id_, subagent_run_id=subagent)
            self._replies[id_] = self._messages[id_] = reply
        return self._replies[id_]

    def _emit_text(self, reply: ui.AssistantMessage, text: str) -> UiEvents:
        reply.content, subagent = text, reply.subagent_run_id
        if not (delta := text[self._sent_length.get(reply.id, 0) :]):
            return
        self._sent_length[reply.id] = len(text)
        if reply.id not in self._open_texts:
            yield from self._start_subagent(subagent)
            self._open_texts[reply.id] = subagent
            yield ui.TextMessageStartEvent(
                message_id=reply.id, role="assistant", subagent_run_id=subagent
            )
        yield ui.TextMessageContentEvent(message_id=reply.id, delta=delta, subagent_run_id=subagent)

    def _end_text(self, id_: str) -> UiEvents:
        if id_ in self._open_texts:
            yield ui.TextMessageEndEvent(message_id=id_, subagent_run_id=self._open_texts.pop(id_))

    def _call(self, data: JsonObject, subagent: str | None) -> UiEvents:
        id_, tool, args = data["call"], data["tool"], canonical(data["args"])
        reply = self._reply(self._last_reply.setdefault(subagent, f"{id_}-reply"), subagent)
        self._calls[id_] = ui.ToolCall(id=id_, function=ui.FunctionCall(name=tool, arguments=args))
        reply.tool_calls = [*(reply.tool_calls or ()), self._calls[id_]]
        if id_ not in self._sent_ids:
            yield from self._start_subagent(subagent)
            yield ui.ToolCallStartEvent(
                tool_call_id=id_,
                tool_call_name=tool,
                parent_message_id=reply.id,
                subagent_run_id=subagent,
            )
            yield ui.ToolCallArgsEvent(tool_call_id=id_, delta=args, subagent_run_id=subagent)
            yield ui.ToolCallEndEvent(tool_call_id=id_, subagent_run_id=subagent)

    def _result(self, data: JsonObject, subagent: str | None) -> UiEvents:
        call, text = data["call"], data["result"]
        if call in self._front_end_calls and call in self._has_result:
            return
        id_, error = f"{call}-result", None if data["status"] == "ok" else data["status"]
        self._messages[id_] = ui.ToolMessage(
            id=id_, tool_call_id=call, content=text, error=error, subagent_run_id=subagent
        )
        if id_ not in self._sent_ids:
            yield from self._start_subagent(subagent)
            yield ui.ToolCallResultEvent(
                message_id=id_,
                tool_call_id=call,
                content=text,
                role="tool",
                subagent_run_id=subagent,
            )

    def _note_ask(self, type_: str, data: JsonObject) -> None:
        # A snapshot shows a call as it will run: validated, and perhaps edited.
        if (call := self._calls.get(data.get("call") or "")) and "args" in data:
            call.function.arguments = canonical(data["args"])
        if type_ == "ask.closed":
            self.closed_asks.add(data["ask"])
        else:
            self.closed_asks.discard(data["ask"])

    def _start_subagent(self, subagent: str | None) -> UiEvents:
        if subagent and subagent not in self._open_subagents:
            self._open_subagents.append(subagent)
            yield ui.SubagentStartedEvent(
                subagent_run_id=subagent, name=self._subagent_names.get(subagent, subagent)
            )

    def _end_subagent(self, subagent: str, data: JsonObject) -> UiEvents:
        yield from self._start_subagent(subagent)
        for id_ in [id_ for id_, owner in self._open_texts.items() if owner == subagent]:
            yield from self._end_text(id_)
        self._open_subagents.remove(subagent)
        if data["status"] == "completed":
            yield ui.SubagentFinishedEvent(subagent_run_id=subagent, result=data["output"])
        else:
            message = data["error"] or data["status"]
            yield ui.SubagentErrorEvent(
                subagent_run_id=subagent, message=message, code=data["status"]
            )
