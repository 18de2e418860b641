"""All of a turn's workflow state that outlives one run."""

from datetime import datetime

from pydantic import BaseModel

from turnkeep.core.desk import Desk
from turnkeep.core.protocol import Mail
from turnkeep.core.snapshot import Mark, Snapshot


class Carry(BaseModel):
    created_at: datetime
    snapshot: Snapshot | None = None
    mark: Mark | None = None
    desk: Desk = Desk()
    mail: Mail = Mail()
    delivered: int = 0
    """The mail's serial when `advance` last started."""
