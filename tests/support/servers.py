"""The Temporal that most tests share. Nothing kills it, so it keeps nothing on disk.

A test of what survives Temporal's death starts a `TemporalServer` of its own.
"""

import pytest

import turnkeep
from turnkeep.embedded.processes import RedisServer, TemporalServer

CONTINUE_AS_NEW_AT = 600
"""Events. Temporal's own threshold is 4,096, which a turn takes minutes to reach."""


class MemoryTemporal(TemporalServer):
    def _prepare(self):
        options = super()._prepare()
        at = options.index("--db-filename")
        threshold = f"limit.historyCount.suggestContinueAsNew={CONTINUE_AS_NEW_AT}"
        # Each test has queues of its own, and Temporal takes time to load each partition of them.
        partitions = [f"matching.numTaskqueue{use}Partitions=1" for use in ("Read", "Write")]
        values = threshold, "frontend.WorkflowPauseEnabled=true", *partitions
        return [*options[:at], *options[at + 2 :], *(f"--dynamic-config-value={v}" for v in values)]


class WithOwnServer:
    """For tests that kill a server. `own` takes its class as an indirect parameter."""

    @pytest.fixture
    def own(self, request, tmp_path):
        with request.param(tmp_path / "server") as server:
            yield server

    @pytest.fixture
    async def tk(self, env, own, monkeypatch):
        if isinstance(own, RedisServer):
            monkeypatch.setenv("TURNKEEP_REDIS_URL", own.url)
        else:
            monkeypatch.setenv("TEMPORAL_ADDRESS", own.address)
        async with turnkeep.connect() as client:
            yield client
