"""Which errors leave a tool's effect in doubt, as real clients raise them."""

import asyncio
import errno
import http.client
import os
import smtplib
import socket
import socketserver
import sqlite3
import subprocess
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler

import botocore.config
import botocore.session
import grpc
import httpx
import httpx2
import psycopg
import pytest
import redis
import requests
from urllib3 import Retry

from tests.agents.playing import result_of
from turnkeep import ToolError, tool

pytestmark = pytest.mark.seam


async def status_of(function):
    def pay():
        return function()

    return (await result_of(tool(pay))).status


@contextmanager
def serving(handler):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


class Gateway(BaseHTTPRequestHandler):
    """The path's first part is a status, or a way to spoil the reply."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        how = self.path.split("/")[1]
        spoilt = {
            "cut": "",
            "garbled": "nonsense\r\n\r\n",
            "short": "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{",
            "gzip": "HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}",
        }
        whole = f"HTTP/1.1 {how} X\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{{}}"
        self.wfile.write(spoilt.get(how, whole).encode())


@pytest.fixture(scope="module")
def gateway():
    with pytest.MonkeyPatch.context() as patch, serving(Gateway) as port:
        patch.setenv("no_proxy", "127.0.0.1")
        yield f"http://127.0.0.1:{port}"


AWS = botocore.session.Session()


def with_botocore(url):
    config = botocore.config.Config(retries={"total_max_attempts": 1}, defaults_mode="legacy")
    keys = {"aws_access_key_id": "a", "aws_secret_access_key": "b"}
    with closing(AWS.create_client("sqs", "x", endpoint_url=url, config=config, **keys)) as sqs:
        sqs.send_message(QueueUrl=url, MessageBody="pay")


def with_retries(url):
    with requests.Session() as session:
        retry = Retry(1, status_forcelist=[429, 502], allowed_methods=None)
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))
        session.post(url)


def with_http_client(url):
    _, _, host, path = url.split("/")
    with closing(http.client.HTTPConnection(host)) as connection:
        connection.request("POST", f"/{path}")
        connection.getresponse().read()


HTTP = {
    "httpx": lambda url: httpx.post(url, verify=False).raise_for_status(),
    "httpx2": lambda url: httpx2.post(url, verify=False).raise_for_status(),
    "requests": lambda url: requests.post(url).raise_for_status(),
    "urllib": lambda url: urllib.request.urlopen(url, b"").read(),
    "botocore": with_botocore,
}


@pytest.mark.parametrize("client", HTTP)
async def test_an_http_call_is_in_doubt_unless_it_got_a_4xx(gateway, client):
    expected = dict.fromkeys(["500", "502", "503", "504", "cut", "garbled", "short"], "unknown")
    expected |= dict.fromkeys(["400", "402", "404", "409", "429"], "error")
    post = HTTP[client]
    found = {how: await status_of(lambda how=how: post(f"{gateway}/{how}")) for how in expected}
    assert found == expected


@pytest.mark.parametrize(
    ("post", "how", "status"),
    [
        (HTTP["httpx"], "303", "unknown"),
        (HTTP["httpx"], "308", "error"),
        (HTTP["httpx2"], "gzip", "unknown"),
        (HTTP["requests"], "gzip", "unknown"),
        (with_retries, "502", "unknown"),
        (with_retries, "429", "error"),
        (with_http_client, "garbled", "unknown"),
        (with_http_client, "cut", "unknown"),
    ],
)
async def test_other_http_replies(gateway, post, how, status):
    assert await status_of(lambda: post(f"{gateway}/{how}")) == status


async def test_a_grpc_call_is_judged_by_its_code():
    def answer(request, context):
        if request != b"large":
            context.abort(grpc.StatusCode[request.decode()], "no")
        return b"x" * 999

    server = grpc.server(ThreadPoolExecutor(1))
    methods = {"Pay": grpc.unary_unary_rpc_method_handler(answer)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Bank", methods)])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 99)]
    doubtful = "CANCELLED UNKNOWN DEADLINE_EXCEEDED INTERNAL UNAVAILABLE DATA_LOSS large"
    expected = {code.name: "error" for code in grpc.StatusCode if code.name != "OK"}
    expected |= dict.fromkeys(doubtful.split(), "unknown")
    server.start()
    try:
        with grpc.insecure_channel(address, options) as sync:
            async with grpc.aio.insecure_channel(address, options) as aio:

                async def pay_async(request):
                    await aio.unary_unary("/Bank/Pay")(request)

                for pay in sync.unary_unary("/Bank/Pay"), pay_async:
                    found = {c: await status_of(partial(pay, c.encode())) for c in expected}
                    assert found == expected
    finally:
        server.stop(None).wait()


async def test_postgres_is_in_doubt_only_when_the_connection_is_lost(postgres):
    def run(sql, cut=False):
        with psycopg.connect(postgres, autocommit=True) as connection:
            if cut:
                with socket.socket(fileno=os.dup(connection.fileno())) as line:
                    line.shutdown(socket.SHUT_RD)
            connection.execute(sql)

    run("create table paid (id int primary key); insert into paid values (1)")
    expected = {
        "insert into paid values (1)": "error",
        "selec": "error",
        "do $$ begin raise serialization_failure; end $$": "error",
        "select pg_cancel_backend(pg_backend_pid()), pg_sleep(9)": "error",
        "select pg_terminate_backend(pg_backend_pid()), pg_sleep(9)": "unknown",
    }
    assert {sql: await status_of(lambda sql=sql: run(sql)) for sql in expected} == expected
    slow_insert = "insert into paid select 2 from pg_sleep(0.2)"
    assert await status_of(lambda: run(slow_insert, cut=True)) == "unknown"


@pytest.mark.parametrize("sql", ["insert into paid values (1)", "select * from missing", "selec"])
async def test_what_sqlite_refuses_is_an_error(sql):
    def run():
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript(f"create table paid (id unique); insert into paid values (1); {sql}")

    assert await status_of(run) == "error"


@pytest.mark.parametrize(
    ("reply", "status"), [(b"", "unknown"), (b"what\r\n", "unknown"), (b"554 spam\r\n", "error")]
)
async def test_mail_is_in_doubt_unless_it_was_refused(reply, status):
    class Mailbox(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 hello\r\n")
            while not self.rfile.readline().lower().startswith(b"data"):
                self.wfile.write(b"250 ok\r\n")
            self.wfile.write(b"354 go on\r\n")
            while self.rfile.readline() != b".\r\n":
                pass
            self.wfile.write(reply)

    def send():
        with closing(smtplib.SMTP("127.0.0.1", port, "localhost")) as smtp:
            smtp.sendmail("a@example.com", "b@example.com", "Paid")

    with serving(Mailbox) as port:
        assert await status_of(send) == status


async def test_redis_is_in_doubt_unless_it_refused(servers):
    once = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
    with redis.Redis.from_url(servers.redis_url, retry=once) as client:
        assert await status_of(lambda: client.execute_command("NONSENSE")) == "error"
    with redis.Redis.from_url(servers.redis_url, retry=once, socket_timeout=0.05) as client:
        assert await status_of(lambda: client.blpop("nothing", 5)) == "unknown"


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("exit 1", "error"),
        ("exit 128", "error"),
        ("kill -9 $$", "unknown"),
        ("sh -c 'kill -9 $$'; exit $?", "unknown"),
    ],
)
async def test_a_program_that_was_killed_is_in_doubt(script, status):
    assert await status_of(lambda: subprocess.run(["sh", "-c", script], check=True)) == status


def wrapping(cause, kind=RuntimeError, link="__cause__"):
    error = kind("it failed")
    setattr(error, link, cause)
    return error


class Error(Exception):
    """The root of a DB-API driver's errors."""


class OperationalError(Error):
    pass


class Unreadable(Exception):
    @property
    def response(self):
        raise RuntimeError

    def __str__(self):
        raise RuntimeError


UNREACHABLE = OSError(errno.EHOSTUNREACH, "No route to host")
CIRCLE = ValueError()
CIRCLE.__cause__ = wrapping(CIRCLE)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (UNREACHABLE, "unknown"),
        (OSError(errno.ENETDOWN, "Network is down"), "unknown"),
        (ConnectionRefusedError(), "unknown"),
        (MemoryError(), "unknown"),
        (SystemExit(0), "unknown"),
        (asyncio.CancelledError(), "unknown"),
        (type("GatewayTimeout", (Exception,), {})(), "unknown"),
        (wrapping(UNREACHABLE), "unknown"),
        (wrapping(UNREACHABLE, link="__context__"), "unknown"),
        (RuntimeError(UNREACHABLE), "unknown"),
        (ExceptionGroup("both", [ValueError(), wrapping(MemoryError())]), "unknown"),
        (OperationalError(2013, "Lost connection to MySQL server during query"), "unknown"),
        (OperationalError("08S01", "Communication link failure"), "unknown"),
        (OperationalError(1213, "Deadlock found"), "error"),
        (wrapping(sqlite3.OperationalError("locked"), OperationalError), "error"),
        (wrapping(UNREACHABLE, ToolError), "error"),
        (ExceptionGroup("both", [ValueError(), KeyError()]), "error"),
        (FileNotFoundError(errno.ENOENT, "No such file"), "error"),
        (ValueError("status 500: connection timeout"), "error"),
        (Unreadable(), "error"),
        (CIRCLE, "error"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
async def test_other_errors_are_judged_with_all_that_they_wrap(error, status):
    def pay():
        raise error

    async def pay_async():
        raise error

    assert [(await result_of(tool(each))).status for each in (pay, pay_async)] == [status] * 2
