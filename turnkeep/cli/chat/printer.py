"""Prints a turn for the person in a chat: Markdown as it streams, above a line of status."""

from collections import Counter

from rich.console import Console, ConsoleOptions, RenderResult

from turnkeep.cli.render.escaping import name
from turnkeep.cli.render.markdown import Prose, open_fence, split_finished
from turnkeep.cli.render.status import Status
from turnkeep.cli.render.text import line
from turnkeep.cli.terminal import Terminal
from turnkeep.cli.turns.printer import EventPrinter
from turnkeep.core.turn.state import Event

_HINT = "Ctrl-C interrupts"


class ChatPrinter(EventPrinter):
    """Give it to `Terminal.busy`, which keeps the unfinished block and the status up to date."""

    def __init__(self, terminal: Terminal, *, show_prompt: bool) -> None:
        super().__init__(terminal, show_prompt=show_prompt, more="/output")
        self._status = Status("Starting", _HINT)
        self._agent = ""
        self._running: dict[str, str] = {}
        self._unfinished = ""
        self._mid_reply = False

    def __call__(self, event: Event) -> None:
        if event.type == "text.discarded":
            self._end_reply()
        super().__call__(event)
        if (doing := self._doing(event)) != self._status.doing:
            self._status = Status(doing, _HINT)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        wrapping = options.update(no_wrap=False, overflow="fold")
        rows = Prose(self._unfinished).lines(console, wrapping)
        # Rows that scroll off the screen cannot be drawn again.
        yield from ([line()] * bool(rows and self._mid_reply) + rows)[-max(console.height - 3, 1) :]
        yield self._status

    def flush(self) -> None:
        """Print the unfinished block for good. If it is code, so is the text that follows."""
        block, self._unfinished = self._unfinished, open_fence(self._unfinished)
        if block != self._unfinished:
            self._print_block(block)
        self._mid_reply = False

    def _print(self, event: Event) -> None:
        # An ask's card follows, and says more than the event's line.
        if event.type != "ask.opened":
            super()._print(event)

    def _write(self, text: str) -> None:
        if not self._terminal.out.file.isatty():
            super()._write(text)
            return
        self._unfinished += text
        if "\n" in text:
            block, self._unfinished = split_finished(self._unfinished)
            self._print_block(block)

    def _end_reply(self) -> None:
        self.flush()
        self._unfinished = ""
        super()._end_reply()

    def _output(self, text: str, *, is_json: bool) -> None:
        as_code = is_json and self._terminal.out.file.isatty()
        self._reply(f"```json\n{text}\n```" if as_code else text)

    def _print_block(self, block: str) -> None:
        if block.strip():
            gap, self._mid_reply = [""] * self._mid_reply, True
            self._terminal.note(*gap, Prose(block))

    def _doing(self, event: Event) -> str:
        data = event.data
        match event.type:
            case "turn.started" | "agent.changed" if not data.get("subagent"):
                self._agent = name(data.get("agent") or "")
            case "tool.started":
                self._running[data["call"]] = name(data["tool"])
            case "tool.completed" | "tool.waiting":
                self._running.pop(data["call"], None)
        if event.type == "compaction.started":
            return "Compacting"
        if self._running:
            tools = Counter(self._running.values()).items()
            return "Running " + ", ".join(tool + f" ({n})" * (n > 1) for tool, n in tools)
        doing = {"text.delta": "writing", "tool.waiting": "waiting", "model.retrying": "retrying"}
        return f"{self._agent or 'The agent'} is {doing.get(event.type, 'thinking')}"
