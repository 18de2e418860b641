"""One run: a scenario and a plan of faults go in, and a trace comes out."""

import asyncio
import random
from contextlib import ExitStack, nullcontext, suppress
from functools import lru_cache
from types import SimpleNamespace
from unittest.mock import patch

from redis import Redis

from tests.simulation import clock
from tests.simulation.conductor import EXPECTED, Conductor, WorkflowApi
from tests.simulation.faults import Faults, process
from tests.simulation.guards import SECRET
from tests.simulation.scenarios import Cast, decisions
from tests.simulation.trace import Sample, Trace
from turnkeep.activities.view_cache import ViewCache
from turnkeep.activities.worker_context import Tuning, WorkerContext
from turnkeep.core.errors import KeyConflict
from turnkeep.core.turn import protocol
from turnkeep.core.turn.requests import Request
from turnkeep.core.turn.snapshot import Snapshot
from turnkeep.core.turn.state import TurnRecord
from turnkeep.service import sending
from turnkeep.service.backend import Backend
from turnkeep.service.database import Database
from turnkeep.service.reconcile import reconcile
from turnkeep.settings import Settings
from turnkeep.store import Store

APP, SESSION = "simulation", "s"
_PATIENCE = 600


class _Blocking:
    """Real Redis, reached without yielding, so that only the seed decides who goes next."""

    def __init__(self, redis):
        self._redis = redis

    async def execute_command(self, *command):
        return self._redis.execute_command(*command)

    def pipeline(self, **options):
        pipeline = self._redis.pipeline(**options)

        async def execute():
            return pipeline.execute()

        return SimpleNamespace(execute_command=pipeline.execute_command, execute=execute)


class World:
    cast = Cast

    def __init__(self, url, scenario, plan):
        self.redis = Redis.from_url(url, protocol=2)
        self.scenario, self.trace = scenario, Trace(guarded=scenario.guarded)
        self.faults = Faults(scenario.seed, plan, self.trace)
        self.conductor = Conductor(self.faults, self.trace, self._engine)
        settings = Settings(app=APP, redis_url=url, temporal_address="unused")
        self.store = Store(url, settings, database := Database(settings))
        self.backend = Backend(settings, self.store, database, self.conductor, APP, "client")
        self._random = random.Random(f"world {scenario.seed}")
        self._jitter = random.Random(f"jitter {scenario.seed}")
        self._cast = self.cast(scenario, self.faults, self.trace)
        self._history = ViewCache(self.store.chains, 2**20)
        self._unpack = lru_cache(self.store._db.unpack)
        self._changed = asyncio.Event()
        self._chores = []
        self._wire()

    def run(self):
        loop = clock.Loop()
        loop.on_idle = self.conductor.check_conditions
        loop.set_exception_handler(lambda *_: None)
        with self.redis, ExitStack() as patches:
            for module in "turn", "ask_handler", "commands", "once":
                patches.enter_context(patch(f"turnkeep.workflows.{module}.workflow", WorkflowApi()))
            patches.enter_context(patch("turnkeep.clock.datetime", clock))
            patches.enter_context(patch("random.uniform", self._jitter.uniform))
            if earlier := list(self.redis.scan_iter(f"tk:{APP}:*", count=10_000)):
                self.redis.delete(*earlier)
            loop.finish(self._play())
        return self.trace

    def _engine(self):
        """An attempt lands on the worker that has the session cached, or on a new one."""
        warm = self._random.random() < 0.7
        history = self._history if warm else ViewCache(self.store.chains, 2**20)
        tuning = Tuning(always_renew=self.scenario.renew)
        # Now and then, a worker of 0.1.0 shares the queue.
        combines = self._random.random() < 0.85
        return WorkerContext(
            self._cast.app, self.backend, tuning, history, combines_activities=combines
        )

    def _wire(self):
        db, faults = self.store._db, self.faults
        db._client = db._node = _Blocking(self.redis)
        subscription = SimpleNamespace(wait=lambda _: asyncio.sleep(0.7))
        db.subscriptions = SimpleNamespace(to=lambda *_: nullcontext(subscription))
        evaluate = db._evaluate

        def travelling(read):
            async def slowly(*args):
                await faults.travel()
                return await read(*args)

            return slowly

        async def faulty(script):
            async def write():
                reply = await evaluate(script)
                self._wrote(script)
                return reply

            if script.writes:
                return await faults.around("write", write)
            return await travelling(evaluate)(script)

        db._evaluate, db.read, db.read_many = faulty, travelling(db.read), travelling(db.read_many)

    def _wrote(self, script):
        self.trace.writes.append(process.get().name)
        keys = self.store._db.keys.session(SESSION)
        if any(key in script.keys for key in (keys.turns, keys.meta, keys.chain, keys.queue)):
            self.trace.samples.append(self._sample(keys))
        self.faults.wrote()
        self._changed.set()
        if action := self.scenario.meddling.get(len(self.trace.writes)):
            self._meddle(action)

    def _sample(self, keys):
        reads = self.redis.pipeline(transaction=False)
        reads.hget(keys.meta, "head").llen(keys.chain).lrange(keys.queue, 0, -1).hvals(keys.turns)
        head, entries, queue, records = reads.execute()
        queue = [turn.decode() for turn in queue]
        states = [self._unpack(TurnRecord, record).state for record in records]
        snapshot = queue and self.redis.hget(keys.turn(queue[0]).journal, "snapshot")
        return Sample(
            rev=self.store.chains.parse_head(head).rev,
            entries=entries,
            queue=queue,
            running=[state.id for state in states if state.status == "running"],
            seq=self._unpack(Snapshot, snapshot).seq if snapshot else 0,
        )

    def _meddle(self, action):
        if live := [e.id for e in self.conductor.executions.values() if e.run.live]:
            turn = self._random.choice([live[0], *live])
            if action == "terminate":
                self._start("operator", lambda: self.conductor.terminate(turn, "On purpose."))
            else:
                self._start("operator", lambda: self.conductor.signal(turn, action))

    def _start(self, name, work, after=0):
        """A caller that tries again until it is answered."""

        async def insist():
            process.set(None)
            await asyncio.sleep(after)
            while True:
                with suppress(*EXPECTED):
                    return await self.conductor.spawn(name, work()).outcome()

        self._chores.append(asyncio.create_task(insist()))

    def _start_senders(self):
        for index, send in enumerate(self.scenario.sends):
            request = Request(
                session=SESSION,
                text=f"{SECRET} " * self.scenario.guarded + f"Message {index}",
                key=str(index),
                if_busy=send.if_busy,
                break_on=send.break_on,
            )
            self._start("sender", lambda r=request: self._send(r), send.after)

    async def _play(self):
        if self.scenario.guarded and "terminate" in self.scenario.meddling.values():
            # As a worker does when it starts. Otherwise only `advance` hides a message's text.
            keys = self.store._db.keys
            self.redis.hset(keys.about, keys.guards_messages(self.backend.task_queue), 1)
        self._start_senders()
        person = asyncio.create_task(self._answer_asks())
        for second in range(_PATIENCE):
            await asyncio.sleep(1)
            if person.done():
                person.result()
            if self.trace.errors or not (unsettled := await self._unsettled(second % 10 == 9)):
                break
        else:
            self.trace.stuck = unsettled
        # Zombies that have just woken get to do their worst.
        await asyncio.sleep(10)
        await self._collect()

    async def _send(self, request):
        # A turn that is terminated before anyone has queued it spends its key.
        spent = [KeyConflict] * ("terminate" in self.scenario.meddling.values())
        with suppress(*spent):
            await sending.send(self.backend, request)

    async def _unsettled(self, sweep):
        """What is still going on. `sweep`: also reconcile, as a worker does now and then."""
        waiting = ["a zombie"] * self.faults.pending
        waiting += ["a caller" for chore in self._chores if not chore.done()]
        for turn, execution in list(self.conductor.executions.items()):
            session = execution.first.fields["session"]
            queue = self.store._db.keys.session(session).queue
            if execution.run.live:
                waiting.append(f"the workflow of {turn}")
            elif self.redis.lpos(queue, turn) is not None:
                waiting.append(f"the record of {turn}")
                if sweep:
                    self._start("sweep", lambda s=session, t=turn: reconcile(self.backend, s, t))
        return waiting

    async def _answer_asks(self):
        seen = set()
        while True:
            await self._changed.wait()
            await asyncio.sleep(self._random.choice([0, 0.2, 2]))
            self._changed.clear()
            if not self.redis.exists(self.store._db.keys.session(SESSION).open):
                continue
            for ask in await self.store.inbox.list_open(None, {}, None, None):
                if ask.id not in seen:
                    seen.add(ask.id)
                    for decision in self._decisions(ask):
                        await self.conductor.signal(ask.turn, protocol.DECIDE, decision)

    def _decisions(self, ask):
        return decisions(self._random, ask, self.trace)

    async def _collect(self):
        store, trace = self.store, self.trace
        for turn, execution in self.conductor.executions.items():
            session = execution.first.fields["session"]
            lookup = await store.turns.lookup(session, turn)
            if lookup.record:
                trace.states[turn] = lookup.record.state
                trace.events[turn] = await store.events.read(session, turn, None)
                links = await store.chains.read(session, 1, lookup.head.rev)
                trace.chains[session] = links
        trace.asks = await store.inbox.of_session(SESSION)
