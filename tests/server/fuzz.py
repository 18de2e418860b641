"""Schemathesis against a throwaway server with a worker: `make api-fuzz ARGS="-n 200"`."""

import asyncio
import json
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from tests.support.bank import Bank
from tests.support.waiting import finished, next_ask
from turnkeep import Settings, connect
from turnkeep.client import backend_of
from turnkeep.server import create_app
from turnkeep.server.hosting import hosting
from turnkeep.store.tokens import Token
from turnkeep.workers import running

# Most requests name things that exist, so that they get past the look-up.
CONFIG = """
[dictionaries.turns]
values = {turns}
[dictionaries.asks]
values = {asks}
[dictionaries.sessions]
values = {sessions}
[parameters]
"query.session" = {{ dictionary = "sessions", probability = 0.6 }}
"body.session" = {{ dictionary = "sessions", probability = 0.6 }}
[[operations]]
include-path-regex = "^/v1/turns/"
parameters = {{ "path.id" = {{ dictionary = "turns", probability = 0.8 }} }}
[[operations]]
include-path-regex = "^/v1/asks/"
parameters = {{ "path.id" = {{ dictionary = "asks", probability = 0.8 }} }}
"""


def bounded(app, seconds=1.0):
    """Streams and long waits are ended after a while, as if that were all."""

    async def serve(scope, receive, send):
        endless = scope["path"].endswith(("/events", "/ag-ui")) or b"wait=" in scope["query_string"]
        sent = []

        async def noting(message):
            sent.append(message)
            await send(message)

        task = asyncio.create_task(app(scope, receive, noting))
        if (await asyncio.wait([task], timeout=seconds if endless else None))[0]:
            return await task
        task.cancel()
        await asyncio.wait([task])
        if not sent:
            await send({"type": "http.response.start", "status": 204})
        if len(sent) < 2 or sent[-1].get("more_body"):
            await send({"type": "http.response.body"})
        return None

    return serve


async def main(home):
    async with connect(settings=Settings(home=home)) as tk, running(Bank().app, tk):
        sessions = [f"shop/{n}" for n in range(8)]
        turns = [await tk.session(each).send("Pay") for each in sessions[1:]]
        turns.append(await tk.session(sessions[0]).send("Pay", break_on=["transfer_funds"]))
        asks = [(await next_ask(turn)).id for turn in turns]
        await tk.inbox.approve(asks[0], by="ana")
        await finished(turns[0])
        known = {"turns": [turn.id for turn in turns], "asks": asks, "sessions": sessions}
        config = CONFIG.format(**{name: json.dumps(ids) for name, ids in known.items()})
        (home / "schemathesis.toml").write_text(config)
        admin = Token(name="fuzz", roles=["admin"], created_at=datetime.now(UTC))
        secret = await backend_of(tk).store.tokens.create(admin)
        async with hosting(bounded(create_app(tk))) as url:
            run = await asyncio.create_subprocess_exec(
                Path(sys.executable).with_name("schemathesis"),
                *("run", f"{url}/openapi.json", "--header", f"Authorization: Bearer {secret}"),
                *("--checks", "not_a_server_error", "--request-timeout", "30", *sys.argv[1:]),
                cwd=home,
            )
            return await run.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(Path(folder))))
