"""Durable AI-agent turns. Names load on first use, so that the command line starts quickly."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turnkeep.agents.agent import Agent
    from turnkeep.agents.approval import Approval, Resolution
    from turnkeep.agents.builtin import ask_user
    from turnkeep.agents.compaction import Compaction
    from turnkeep.agents.context import Context
    from turnkeep.agents.diff import Diff
    from turnkeep.agents.flows.context import FlowContext
    from turnkeep.agents.flows.flow import flow
    from turnkeep.agents.guard import Guard, Reject, Retry
    from turnkeep.agents.todos import Todos
    from turnkeep.agents.tools import tool
    from turnkeep.agents.toolsets.toolset import Toolset
    from turnkeep.agents.workspace import Workspace
    from turnkeep.app import App
    from turnkeep.client import Client, Session, Turn, connect
    from turnkeep.core.asks.models import Ask, Decision, Receipt
    from turnkeep.core.attachments import Attachment
    from turnkeep.core.budgets import Budget
    from turnkeep.core.errors import (
        AlreadyDecided,
        Denied,
        InvalidDecision,
        InvalidInput,
        KeyConflict,
        NotAllowed,
        NotFound,
        OutcomeUnknown,
        ResultUnavailable,
        SessionBusy,
        TooLarge,
        ToolError,
        TurnFailed,
        TurnkeepError,
        Unavailable,
    )
    from turnkeep.core.limits import Limits
    from turnkeep.core.messages import Usage
    from turnkeep.core.reports.queries import UsageRow
    from turnkeep.core.schedules import Schedule
    from turnkeep.core.session.chain import Checkpoint, Step
    from turnkeep.core.todos.items import Todo
    from turnkeep.core.turn.breakpoints import Breakpoint
    from turnkeep.core.turn.state import Compacted, Event, TurnState
    from turnkeep.settings import Settings

__all__ = [
    "Agent",
    "AlreadyDecided",
    "App",
    "Approval",
    "Ask",
    "Attachment",
    "Breakpoint",
    "Budget",
    "Checkpoint",
    "Client",
    "Compacted",
    "Compaction",
    "Context",
    "Decision",
    "Denied",
    "Diff",
    "Event",
    "FlowContext",
    "Guard",
    "InvalidDecision",
    "InvalidInput",
    "KeyConflict",
    "Limits",
    "NotAllowed",
    "NotFound",
    "OutcomeUnknown",
    "Receipt",
    "Reject",
    "Resolution",
    "ResultUnavailable",
    "Retry",
    "Schedule",
    "Session",
    "SessionBusy",
    "Settings",
    "Step",
    "Todo",
    "Todos",
    "TooLarge",
    "ToolError",
    "Toolset",
    "Turn",
    "TurnFailed",
    "TurnState",
    "TurnkeepError",
    "Unavailable",
    "Usage",
    "UsageRow",
    "Workspace",
    "ask_user",
    "connect",
    "flow",
    "tool",
]

# Searched in order, the quickest to import first.
_MODULES = (
    "core.errors", "settings", "agents.guard", "core.limits", "core.messages", "core.asks.models",
    "core.turn.breakpoints", "core.session.chain", "core.turn.state", "agents.context",
    "agents.approval", "agents.tools", "agents.builtin", "agents.compaction", "agents.agent",
    "app", "client", "core.todos.items", "agents.todos", "agents.workspace",
    "agents.toolsets.toolset", "agents.flows.flow", "agents.flows.context", "core.schedules",
    "core.budgets", "core.reports.queries", "agents.diff",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if (found := vars(import_module(f"turnkeep.{module}")).get(name)) is not None:
                globals()[name] = found
                return found
        raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")

    def __dir__():
        return __all__
