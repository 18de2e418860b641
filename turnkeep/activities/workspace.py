"""Reports turns and calls to the git repositories that agents work in. It never fails a turn."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from turnkeep.activities.worker_context import WorkerContext
from turnkeep.agents.user_code import invoke
from turnkeep.core.session.chain import Head, Link, rev_of
from turnkeep.core.turn.snapshot import Call
from turnkeep.core.turn.transaction import Journal, TurnTransaction
from turnkeep.git.hooks import installer
from turnkeep.git.repo import GitError, Repo
from turnkeep.git.state import SessionFiles, SessionState, work_tree_of
from turnkeep.git.workspace.tracker import Tracker
from turnkeep.transcripts import entries

log = logging.getLogger("turnkeep")


@contextmanager
def _logging_errors(session: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Commits may not be linked to session %r: %s", session, error)
        log.debug("The traceback of that fault", exc_info=True)


def _repos(worker: WorkerContext) -> set[Repo]:
    return {agent.workspace.repo for agent in worker.app.agents.values() if agent.workspace}


def _tracker(worker: WorkerContext, session: str, agent: str) -> Tracker | None:
    found = worker.app.agents.get(agent)
    if not (found and (workspace := found.workspace)):
        return None
    folder = workspace.path.relative_to(workspace.repo.root).as_posix()
    return Tracker(workspace.repo, worker.backend.settings.app, session, folder)


async def before_write(worker: WorkerContext, tx: TurnTransaction) -> None:
    """A turn's start, asks and end reach git first, so that whoever sees them can commit."""
    journal, unwritten = tx.journal, tx.change.links
    session, snapshot, ended = journal.request.session, journal.snapshot, journal.record.state.ended
    if not snapshot or (snapshot.seq and not ended and not tx.change.drafted_asks):
        return
    if not snapshot.seq and (tracker := _tracker(worker, session, snapshot.agent)):
        with _logging_errors(session):
            await invoke(tracker.begin_turn, tx.turn)
            if warning := await invoke(installer.warning, tracker.repo):
                log.warning("%s", warning)
    # Not only this agent's: an earlier one may have worked there, and handed the turn on.
    for repo in _repos(worker):
        tracker = Tracker(repo, worker.backend.settings.app, session)
        if not tracker.files.folder.exists():
            continue
        with _logging_errors(session):
            await _copy_transcript(worker, tracker, session, snapshot.tip, unwritten)
        if ended:
            with _logging_errors(session):
                await invoke(tracker.end_turn, snapshot.tip.checkpoint)


async def _copy_transcript(
    worker: WorkerContext, tracker: Tracker, session: str, tip: Head, unwritten: Sequence[Link] = ()
) -> None:
    store, last = worker.backend.store, await invoke(tracker.last_entry)
    stored = tip.rev - len(unwritten)
    links = []
    if last and last["rev"] <= stored:
        links = await store.chains.read(session, last["rev"], stored)
    # Entries name their parents by hash. If this one's matches the copy, all earlier entries do.
    if not links or links[0].entry.parent != last["parent"]:
        links = await store.chains.read(session, 1, stored)
    approvals = await _approvals(worker, session)
    await invoke(lambda: tracker.extend(entries.write([*links, *unwritten]), approvals))


async def _approvals(worker: WorkerContext, session: str) -> list[dict[str, Any]]:
    return [
        {
            "ask": ask.id,
            "turn": ask.turn,
            "tool": ask.tool,
            "args": ask.args,
            "verdict": decision.verdict,
            "by": decision.by,
            "at": decision.at and decision.at.isoformat(),
            "rev": rev_of(ask.checkpoint),
        }
        for ask in await worker.backend.store.inbox.of_session(session)
        if (ask.session, ask.kind, ask.status) == (session, "approval", "decided")
        for decision in ask.decisions
    ]


@asynccontextmanager
async def tracking(worker: WorkerContext, journal: Journal, call: Call) -> AsyncIterator[None]:
    """Records which files change while a tool runs."""
    session, snapshot = journal.request.session, journal.snapshot
    tracker = None if call.kind == "read" else _tracker(worker, session, call.agent)
    if not (tracker and snapshot):
        yield
        return
    with _logging_errors(session):
        await invoke(tracker.begin_turn, snapshot.turn)
        await _copy_transcript(worker, tracker, session, snapshot.tip)
    loop, entered, done = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def watch() -> None:
        # One thread from start to end, so that a cancel at any point still releases the locks.
        with _logging_errors(session), tracker.call(call.key, snapshot.tip.checkpoint, call.tool):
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


async def mark_ended_sessions(worker: WorkerContext) -> None:
    """Tell git of sessions that were deleted, and of turns that ended with no worker there."""
    app, store = worker.backend.settings.app, worker.backend.store
    for repo in _repos(worker):
        # Read before Redis is, so that a turn which starts meanwhile is not taken for ended.
        states: list[SessionState] = await invoke(_open_sessions, repo, app)
        for state in states:
            session = state.session_id
            tracker = Tracker(repo, app, session)
            with _logging_errors(session):
                (info,) = await store.sessions.describe([session])
                if info is None:
                    await invoke(tracker.close)
                elif state.phase == "active" and info.open_turn != state.turn:
                    if not info.open_turn:
                        await _copy_transcript(
                            worker, tracker, session, await store.chains.head(session)
                        )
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
