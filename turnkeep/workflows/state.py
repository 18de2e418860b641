"""The part of a turn workflow's state that passes through continue-as-new.

Replayed by Temporal: see CONTRIBUTING.md before changing its logic.
"""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict

from turnkeep.core.asks.pending import PendingAsks
from turnkeep.core.turn.protocol import PendingInputs
from turnkeep.core.turn.snapshot import Snapshot, SnapshotRef
from turnkeep.core.wire import stored_as


class WorkflowState(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    created_at: datetime
    snapshot: Snapshot | None = None
    snapshot_ref: Annotated[SnapshotRef | None, stored_as("mark")] = None
    asks: Annotated[PendingAsks, stored_as("desk")] = PendingAsks()
    inputs: Annotated[PendingInputs, stored_as("mail")] = PendingInputs()
    applied_version: Annotated[int, stored_as("delivered")] = 0
    """The version of the inputs that `advance` last applied."""
    may_combine: bool = False
    """As the last `advance` reported."""
