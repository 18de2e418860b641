"""Keeps workspaces' repositories told of turns and calls. A fault here never fails a turn."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from turnkeep.activities.engine import Engine
from turnkeep.agents.invoking import invoke
from turnkeep.core.chain import Head, Link
from turnkeep.core.ledger import Journal, Ledger
from turnkeep.core.snapshot import Call
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, work_tree_of
from turnkeep.git.tracking import Tracker
from turnkeep.store.keys import place_of
from turnkeep.transcripts import entries

log = logging.getLogger("turnkeep")


@contextmanager
def _forgiving(session: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Commits may not be linked to session %r: %s", session, error)
        log.debug("The traceback of that fault", exc_info=True)


def _repos(engine: Engine) -> set[Repo]:
    return {agent.workspace.repo for agent in engine.app.agents.values() if agent.workspace}


def _tracker(engine: Engine, session: str, agent: str) -> Tracker | None:
    found = engine.app.agents.get(agent)
    if not (found and (workspace := found.workspace)):
        return None
    folder = workspace.path.relative_to(workspace.repo.root).as_posix()
    return Tracker(workspace.repo, engine.backend.settings.app, session, folder)


async def before_write(engine: Engine, ledger: Ledger) -> None:
    """A turn's start, asks and end reach git first, so that whoever sees them can commit."""
    journal, unwritten = ledger.journal, ledger.change.links
    session, snapshot, ended = journal.request.session, journal.snapshot, journal.record.state.ended
    if not snapshot or (snapshot.seq and not ended and not ledger.change.drafts):
        return
    if not snapshot.seq and (tracker := _tracker(engine, session, snapshot.agent)):
        with _forgiving(session):
            await invoke(tracker.begin_turn, ledger.turn)
    # Not only this agent's: an earlier one may have worked there, and handed the turn on.
    for repo in _repos(engine):
        tracker = Tracker(repo, engine.backend.settings.app, session)
        if not tracker.files.folder.exists():
            continue
        with _forgiving(session):
            await _catch_up(engine, tracker, session, snapshot.tip, unwritten)
        if ended:
            with _forgiving(session):
                await invoke(tracker.end_turn, snapshot.tip.checkpoint)


async def _catch_up(
    engine: Engine, tracker: Tracker, session: str, tip: Head, unwritten: Sequence[Link] = ()
) -> None:
    store, last = engine.backend.store, await invoke(tracker.last_entry)
    stored = tip.rev - len(unwritten)
    links = []
    if last and last["rev"] <= stored:
        links = await store.chains.read(session, last["rev"], stored)
    # Entries name their parents by hash, so where one parent agrees, all before it do.
    if not links or links[0].entry.parent != last["parent"]:
        links = await store.chains.read(session, 1, stored)
    approvals = await _approvals(engine, session)
    await invoke(lambda: tracker.extend(entries.write([*links, *unwritten]), approvals))


async def _approvals(engine: Engine, session: str) -> list[dict[str, Any]]:
    return [
        {
            "ask": ask.id,
            "turn": ask.turn,
            "tool": ask.tool,
            "args": ask.args,
            "verdict": decision.verdict,
            "by": decision.by,
            "at": decision.at and decision.at.isoformat(),
            "rev": int((ask.checkpoint or "0").partition("-")[0]),
        }
        for ask in await engine.backend.store.inbox.of_session(session)
        if (ask.session, ask.kind, ask.status) == (session, "approval", "decided")
        for decision in ask.decisions
    ]


@asynccontextmanager
async def tracking(engine: Engine, journal: Journal, call: Call) -> AsyncIterator[None]:
    """Around a call's body."""
    session, snapshot = journal.request.session, journal.snapshot
    tracker = None if call.mode == "read" else _tracker(engine, session, call.agent)
    if not (tracker and snapshot):
        yield
        return
    with _forgiving(session):
        await invoke(tracker.begin_turn, snapshot.turn)
        await _catch_up(engine, tracker, session, snapshot.tip)
    loop, entered, done = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def watch() -> None:
        # One thread from start to end, so that a cancel at any point still releases the locks.
        with _forgiving(session), tracker.call(call.key, snapshot.tip.checkpoint, call.tool):
            loop.call_soon_threadsafe(entered.set)
            done.wait()

    watcher = asyncio.create_task(invoke(watch))
    watcher.add_done_callback(lambda _: entered.set())
    try:
        await entered.wait()
        yield
    finally:
        done.set()
        await asyncio.wait([watcher])


async def correct_phases(engine: Engine) -> None:
    """For sessions that were deleted, and turns that ended with no worker there."""
    app, store = engine.backend.settings.app, engine.backend.store
    for repo in _repos(engine):
        # Read before Redis is, so that a turn which starts meanwhile is not taken for ended.
        states: list[SessionState] = await invoke(_open_sessions, repo, app)
        infos = await store.sessions.describe([place_of(state.session_id) for state in states])
        for state, info in zip(states, infos, strict=True):
            session = state.session_id
            tracker = Tracker(repo, app, session)
            with _forgiving(session):
                if info is None:
                    await invoke(tracker.close)
                elif state.phase == "active" and info.open_turn != state.turn:
                    if not info.open_turn:
                        await _catch_up(engine, tracker, session, await store.chains.head(session))
                    await invoke(tracker.end_turn, turn=state.turn)
                elif state.phase == "active":
                    await invoke(tracker.recover)


def _open_sessions(repo: Repo, app: str) -> list[SessionState]:
    states = []
    for files in SessionFiles.all(repo):
        try:
            state = files.read()
        except GitError:
            continue  # Its turns and the hooks already say so.
        if state and (state.app, state.git_dir) == (app, work_tree_of(repo)):
            states.append(state)
    return [state for state in states if state.phase != "ended"]
