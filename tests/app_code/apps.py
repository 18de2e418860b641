"""One agent with a script, and everything that a reader could learn of its turns."""

from tests.support.waiting import events_of
from turnkeep import Agent, App, Guard
from turnkeep.testing import ScriptedModel


def app_of(*script, deps=None, state=None, app_guards=(), **options):
    """The app, and its model."""
    model = ScriptedModel(*script, name="script")
    return App(
        Agent("desk", model=model, **options), deps=deps, state=state, guards=app_guards
    ), model


def guard(**methods):
    """A guard with these functions as its methods."""
    return type("Check", (Guard,), {name: staticmethod(each) for name, each in methods.items()})()


def raising(error):
    def function(*_):
        raise error

    return function


async def all_that_readers_see(tk, session="s"):
    seen = [await tk.session(session).export(each) for each in ("turnkeep", "openai")]
    for state in await tk.turns.list():
        turn = tk.turn(state.id)
        seen += [state, await events_of(turn), await turn.history()]
    return repr(seen)
