"""An event loop that skips to its next timer, so a run is quick and its order is the seed's."""

import asyncio
import selectors
from datetime import UTC, datetime, timedelta

# In the future, so that nothing has expired by the real clock.
EPOCH = datetime(2100, 1, 1, tzinfo=UTC)


class Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._seconds = 0.0
        self.on_idle = lambda: False
        """Called before time moves. Returns True if it made work."""
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)
        self._kept = []

    def create_task(self, *args, **options):
        # Collecting a dead process's task would run its `finally` blocks, at no fixed point.
        self._kept.append(super().create_task(*args, **options))
        return self._kept[-1]

    def time(self):
        return self._seconds

    def _skip(self, timeout):
        if timeout != 0 and not self.on_idle():
            assert timeout is not None, "every task waits for another"
            self._seconds += timeout
        return []

    def finish(self, coroutine):
        """Run `coroutine`, then end every task that it left."""
        try:
            return self.run_until_complete(coroutine)
        finally:
            while tasks := asyncio.all_tasks(self):
                for task in tasks:
                    task.cancel()
                self.run_until_complete(asyncio.sleep(0))
            self.run_until_complete(self.shutdown_asyncgens())
            self.close()


def now(_zone=None):
    return EPOCH + timedelta(seconds=asyncio.get_running_loop().time())


async def forever():
    await asyncio.Event().wait()
