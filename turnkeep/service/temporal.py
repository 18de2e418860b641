"""The connection to Temporal, made on first use. Every way it can fail becomes `Unavailable`."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from itertools import compress
from typing import Any

from temporalio import envconfig
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import (
    DescribeNamespaceRequest,
    DescribeWorkflowExecutionRequest,
)
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode

from turnkeep.core.errors import InvalidInput, Unavailable, unavailable_at
from turnkeep.core.text import clip
from turnkeep.core.turn import protocol
from turnkeep.core.turn.requests import Request, parse_request
from turnkeep.service import tls
from turnkeep.service.payloads import data_converter
from turnkeep.service.priorities import Priorities
from turnkeep.store import Cipher

_TIMEOUT_SECONDS = 6.0
# A worker that dies holding a workflow task delays the turn by this much.
_TASK_TIMEOUT = timedelta(seconds=5)
_REFUSALS = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)

OPEN = (
    WorkflowExecutionStatus.RUNNING,
    WorkflowExecutionStatus.PAUSED,
    WorkflowExecutionStatus.CONTINUED_AS_NEW,
)
"""The statuses of a workflow that has not closed."""


class Temporal:
    def __init__(self, address: str, cipher: Cipher, *, embedded: bool) -> None:
        self.address = address
        self.priorities = Priorities()
        self._cipher = cipher
        self._embedded = embedded
        self._client: Client | None = None
        self._identity: str | None = None
        self._connecting = asyncio.Lock()

    async def client(self) -> Client:
        async with self._connecting:
            self._client = self._client or await self._connect()
        return self._client

    async def _connect(self) -> Client:
        try:
            config: dict[str, Any] = (
                {} if self._embedded else dict(envconfig.ClientConfig.load_client_connect_config())
            )
        except Exception as error:
            raise InvalidInput(f"Temporal's settings cannot be read: {error}") from None
        config.update(target_host=self.address, data_converter=data_converter(self._cipher))
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                # Payloads are small, so compressing them only costs time.
                return await Client.connect(**config, grpc_compression=GrpcCompression.NONE)
        except TimeoutError:
            raise self._unavailable("no connection: timed out") from None
        except (RuntimeError, ValueError, RPCError) as error:
            said = clip(str(error), 400)
        # With an API key, the SDK uses TLS unless told not to.
        secure = config.get("api_key") if config.get("tls") is None else config["tls"]
        if cause := await tls.mismatch(self.address, said, tls=bool(secure)):
            raise unavailable_at("Temporal", self.address, cause)
        raise self._unavailable("no connection" if "ConnectionRefused" in said else said)

    def _unavailable(self, reason: str) -> Unavailable:
        return unavailable_at(
            "Temporal",
            self.address,
            f"is not answering ({reason.rstrip('.')}). "
            "Start it, or check TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE and the credentials.",
        )

    @asynccontextmanager
    async def calling(self) -> AsyncIterator[Client]:
        client = await self.client()
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                yield client
        except TimeoutError:
            raise self._unavailable("timed out") from None
        except RPCError as error:
            if error.status in _REFUSALS:
                raise unavailable_at(
                    "Temporal",
                    self.address,
                    f"refused this process ({error.message.rstrip('.')})"
                    ". Check TEMPORAL_API_KEY or the client's certificate, and TEMPORAL_NAMESPACE.",
                ) from None
            raise self._unavailable(error.message) from None

    async def identity(self) -> str:
        """Tells this namespace from one of the same name on another server."""
        self._identity = self._identity or await self.namespace_id()
        return self._identity

    async def namespace_id(self) -> str:
        """Also the health check: Temporal Cloud refuses gRPC's own to an API key."""
        async with self.calling() as client:
            request = DescribeNamespaceRequest(namespace=client.namespace)
            return (await client.workflow_service.describe_namespace(request)).namespace_info.id

    async def start(self, turn: str, request: Request, task_queue: str) -> str | None:
        """Returns the first run's id, or None if the workflow id has been used."""
        priority = self.priorities.for_new_turn(request.session)
        async with self.calling() as client:
            try:
                handle = await client.start_workflow(
                    protocol.TURN,
                    request.model_dump(mode="json", exclude_defaults=True),
                    id=turn,
                    task_queue=task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_timeout=_TASK_TIMEOUT,
                    request_eager_start=self.priorities.may_skip_queue(priority),
                    priority=priority,
                )
            except WorkflowAlreadyStartedError:
                return None
        return handle.first_execution_run_id

    async def describe(self, turn: str) -> WorkflowExecutionDescription | None:
        async with self.calling() as client:
            with suppress_not_found():
                return await client.get_workflow_handle(turn).describe()
        return None

    async def open_among(self, turns: Sequence[str]) -> list[str]:
        """The turns whose workflows are open. It does not retry, so it fails at once in an outage."""

        async def is_open(client: Client, turn: str) -> bool:
            request = DescribeWorkflowExecutionRequest(
                namespace=client.namespace, execution=WorkflowExecution(workflow_id=turn)
            )
            with suppress_not_found():
                found = await client.workflow_service.describe_workflow_execution(request)
                return int(found.workflow_execution_info.status) in OPEN
            return False

        async with self.calling() as client:
            answers = await asyncio.gather(*(is_open(client, turn) for turn in turns))
        return list(compress(turns, answers))

    async def request_of(self, workflow: WorkflowExecutionDescription) -> Request | None:
        """The input that a workflow was started with, if it is a valid turn."""
        if workflow.workflow_type != protocol.TURN:
            return None
        async with self.calling() as client:
            handle = client.get_workflow_handle(workflow.id, run_id=workflow.run_id)
            first = await anext(handle.fetch_history_events(page_size=1))
            payloads = first.workflow_execution_started_event_attributes.input.payloads
            values = await client.data_converter.decode(payloads)
        try:
            return parse_request(values[0] if values else None)
        except (InvalidInput, ValueError):
            return None

    async def signal(self, turn: str, name: str, *args: Any) -> bool:
        """False if the workflow has closed."""
        async with self.calling() as client:
            with suppress_not_found():
                await client.get_workflow_handle(turn).signal(name, args=args)
                return True
        return False

    async def terminate(self, turn: str, reason: str) -> None:
        async with self.calling() as client:
            with suppress_not_found():
                await client.get_workflow_handle(turn).terminate(reason=reason)


@contextmanager
def suppress_not_found() -> Iterator[None]:
    """Leave the block if Temporal says that the workflow or the schedule is closed or gone."""
    try:
        yield
    except RPCError as error:
        # A missing namespace has the same status as a missing workflow.
        if error.status != RPCStatusCode.NOT_FOUND or error.message.startswith("Namespace"):
            raise


def first_run_id_of(workflow: WorkflowExecutionDescription) -> str:
    return workflow.raw_description.workflow_execution_info.first_run_id or workflow.run_id
