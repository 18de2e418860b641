"""Lists the public names. `make names` adds new ones to the checked-in list, and removes none."""

import dataclasses
import inspect
import re
from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path
from typing import Protocol

from fastapi import FastAPI
from pydantic import BaseModel

from turnkeep import FlowContext, TurnkeepError, blocking, pytest_plugin
from turnkeep.cli.registry import by_name
from turnkeep.core.turn import protocol
from turnkeep.server.app import PREFIX, ROUTES

LISTING = Path(__file__).with_name("public_names.txt")
MODULES = (
    "turnkeep",
    "turnkeep.blocking",
    "turnkeep.orchestration",
    "turnkeep.server",
    "turnkeep.testing",
    "turnkeep.workers",
)
# Not exported, but reached through a client or returned by one.
REACHED = {
    "Client.inbox": "client.inbox.Inbox",
    "Client.turns": "client.listing.Turns",
    "Client.sessions": "client.listing.Sessions",
    "Client.tokens": "client.tokens.Tokens",
    "Client.schedules": "client.schedules.Schedules",
    "Client.reports": "client.reports.Reports",
    "Client.budgets": "client.budgets.Budgets",
    "SessionInfo": "core.turn.state.SessionInfo",
    "Blocked": "core.turn.state.Blocked",
    "Loaded": "transcripts.Loaded",
}


def parameters(name, function):
    yield name + (" is async" if inspect.iscoroutinefunction(function) else "")
    given = [
        p
        for p in inspect.signature(function).parameters.values()
        if p.name != "self" and p.name[0] != "_"
    ]
    for position, p in enumerate(given, 1):
        stars = {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind, "")
        place = "" if stars or p.kind == p.KEYWORD_ONLY else f" at {position}"
        optional = "=" if p.default is not p.empty else ""
        yield f"{name}({stars}{p.name}{optional}){place}"


def _is_constructed(thing, owner):
    """Users construct no handles and no protocols."""
    handle = owner.__module__.startswith("turnkeep.client")
    given = blocking.Session, blocking.Turn, FlowContext
    return not (handle or thing in given or Protocol in thing.__bases__)


def members(name, thing):
    yield name
    if inspect.isfunction(thing):
        yield from parameters(name, thing)
    if not inspect.isclass(thing):
        return
    if issubclass(thing, BaseModel):
        yield from (f"{name}.{field}" for field in thing.model_fields)
    elif dataclasses.is_dataclass(thing):
        yield from (
            f"{name}.{field.name}" for field in dataclasses.fields(thing) if field.name[0] != "_"
        )
    elif issubclass(thing, TurnkeepError):
        yield f"{name} has code {thing.code}"
    # What overrides a library's method follows that library.
    foreign = [base for base in thing.__mro__ if not base.__module__.startswith("turnkeep")]
    for owner in thing.__mro__:
        own = dict(vars(owner)) if owner.__module__.startswith("turnkeep") else {}
        for member, value in own.items():
            function = getattr(value, "__func__", value)
            if member == "__init__" and _is_constructed(thing, owner):
                yield from parameters(name, function)
            elif member.startswith("_") or any(hasattr(base, member) for base in foreign):
                continue
            # A wire model's methods are the engine's own, but for its constructors.
            elif inspect.isfunction(function) and (
                member.startswith("from_") or not issubclass(thing, BaseModel)
            ):
                yield from parameters(f"{name}.{member}", getattr(thing, member))
            elif isinstance(value, property):
                yield f"{name}.{member}"


def commands():
    for name, (path, _) in by_name().items():
        parser = ArgumentParser(add_help=False)
        import_module(f"turnkeep.cli.{path}").configure(parser)
        yield f"$ turnkeep {name}"
        positional = [action for action in parser._actions if not action.option_strings]
        for position, action in enumerate(positional, 1):
            yield f"$ turnkeep {name} {action.metavar or action.dest} at {position}"
        for action in parser._actions:
            yield from (f"$ turnkeep {name} {flag}" for flag in action.option_strings)


def routes():
    """With the names in their paths, queries and bodies."""
    api = FastAPI()
    for module in ROUTES:
        api.include_router(module.router, prefix=PREFIX)
    document = api.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            yield from (
                f"{route} {p['name']} in {p['in']}" for p in operation.get("parameters", ())
            )
            for name in re.findall(r"schemas/([\w-]+)", str(operation.get("requestBody"))):
                fields = document["components"]["schemas"][name].get("properties", ())
                yield from (f"{route} {field} in body" for field in fields)


def current():
    names = {*commands(), *routes()}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            names.update(members(f"{module.__name__}.{name}", getattr(module, name)))
    for name, path in REACHED.items():
        module, _, kind = path.rpartition(".")
        names.update(members(name, getattr(import_module(f"turnkeep.{module}"), kind)))
    names.update(f"fixture {name}" for name in vars(pytest_plugin) if name.startswith("turnkeep_"))
    wire = {v for name, v in vars(protocol).items() if name.isupper() and isinstance(v, str)}
    return names | {f"Temporal: {name}" for name in wire}


def pinned():
    return set(LISTING.read_text().splitlines())


if __name__ == "__main__":
    LISTING.write_text("".join(f"{line}\n" for line in sorted(pinned() | current())))
