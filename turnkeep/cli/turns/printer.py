"""Prints a turn's events for a person: the agent's words on stdout, all else on stderr."""

from turnkeep.cli.render import events, flow_events, turns
from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.results import Result
from turnkeep.cli.render.text import gist, line
from turnkeep.cli.terminal import Terminal
from turnkeep.core.turn.state import Event
from turnkeep.core.wire import JsonObject


class EventPrinter:
    def __init__(
        self,
        terminal: Terminal,
        *,
        show_prompt: bool = False,
        all_to_stdout: bool = False,
        more: str = "turnkeep show SESSION --full",
    ) -> None:
        """`show_prompt` also prints the user's message. `all_to_stdout` leaves stderr unused.

        `more` says how to see all of a long result.
        """
        self._more = more
        self._on_terminal = (terminal.out if all_to_stdout else terminal.err).file.isatty()
        self._terminal = terminal
        self._show_prompt = show_prompt
        self._print_status = terminal.say if all_to_stdout else terminal.note
        self._streamed: list[str] = []
        self._last_reply = ""
        self._unclaimed: dict[str, JsonObject] = {}
        """The `tool.started` data of open calls that no sub-agent has been matched to."""
        self._builtins: dict[str, JsonObject] = {}
        """The arguments of flows' built-in calls."""
        self._gutters: dict[str, str] = {}
        self._asked: dict[str, JsonObject | None] = {}
        """The arguments that each open ask began with."""

    def __call__(self, event: Event) -> None:
        data = event.data
        if event.type == "tool.started":
            self._unclaimed[data["call"]] = data
            if flow_events.is_builtin(data):
                self._builtins[data["call"]] = data.get("args") or {}
        elif event.type == "tool.completed":
            self._unclaimed.pop(data["call"], None)
        elif event.type == "ask.opened":
            self._asked[data["ask"]] = data.get("args")
        elif event.type == "ask.closed" and "args" in data:
            edited = self._asked.pop(data["ask"], data["args"]) != data["args"]
            event = event.replace(data={**data, "edited": edited})
        self._print(event.replace(data={**event.data, "on_terminal": self._on_terminal}))

    def _print(self, event: Event) -> None:
        data = event.data
        match None if data.get("subagent") else event.type:
            case "turn.started" if self._show_prompt and data.get("text"):
                self._print_status(events.opening(data))
            # A pipe cannot take back text that is discarded, so it gets whole messages.
            case "text.delta" if self._terminal.out.is_terminal:
                self._streamed.append(data["text"])
                self._write(data["text"])
            case "text.discarded" if self._streamed:
                self._streamed.clear()
                self._print_status(
                    line(("  ! That reply was cut off, and does not count.", "yellow"))
                )
            case "message":
                self._reply(data["text"])
            case "turn.ended":
                self._ended(data)
            case "tool.completed" if self._on_terminal and data["call"] not in self._builtins:
                self._print_status(self._result(data))
            case _:
                builtin = self._builtins.get(data.get("call") or "")
                if described := events.describe(event, self._gutter(event), builtin):
                    self._print_status(described)

    def _result(self, data: JsonObject) -> Result:
        return Result(
            data["tool"],
            data["status"],
            data.get("result") or "",
            end=data.get("result_end"),
            lines=data.get("result_lines"),
            more=self._more,
        )

    def _write(self, text: str) -> None:
        self._terminal.stream(text)

    def _end_reply(self) -> None:
        self._terminal.end_line()

    def _gutter(self, event: Event) -> str:
        """Parallel sub-agents' lines interleave, so each gets a number."""
        data = event.data
        if not (turn := data.get("subagent")):
            return ""
        if event.type == "subagent.started" and turn not in self._gutters:
            above = self._gutters.get(self._parent_of(data), "")
            bars = "│ " * (above.count("│") + 1)
            self._gutters[turn] = f"{bars}{name(data['agent'])}#{len(self._gutters) + 1} "
        return self._gutters.get(turn, "│ ")

    def _parent_of(self, started: JsonObject) -> str:
        """No event names a sub-agent's parent, so find the call that ran the agent or the flow."""
        agent, text = started["agent"], gist(started.get("text") or "")
        for key, call in self._unclaimed.items():
            task = gist(str((call.get("args") or {}).get("task") or ""))
            if call["tool"] == agent or (call["tool"], task) == (f"delegate_to_{agent}", text):
                return str(self._unclaimed.pop(key).get("subagent") or "")
        return ""

    def _reply(self, text: str) -> None:
        shown = "".join(self._streamed)
        if not text.startswith(shown):
            self._end_reply()
        self._write(text.removeprefix(shown))
        self._end_reply()
        self._streamed.clear()
        self._last_reply = text

    def _output(self, text: str, *, is_json: bool) -> None:
        self._reply(text)

    def _ended(self, data: JsonObject) -> None:
        self._end_reply()
        if (output := turns.output(data.get("output"))) not in ("", self._last_reply):
            self._output(output, is_json=not isinstance(data["output"], str))
        if ending := events.ending(data):
            self._print_status(ending)
