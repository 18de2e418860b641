"""Each way that Redis can fail, as its cause and the way out."""

import re

from redis import exceptions
from redis.asyncio.sentinel import MasterNotFoundError

from turnkeep.core.errors import Unavailable, unavailable_at

FIX_ACL = "Give its user the ACL in docs/operations.md."


def unavailable(address: str, error: Exception) -> Unavailable:
    return unavailable_at("Redis", address, _cause(error))


def _cause(error: Exception) -> str:
    said = str(error).partition(" script: ")[0].rstrip(".")
    match error:
        case MasterNotFoundError() if "AuthenticationError" in said:
            return "has a Sentinel that refused the password. Check sentinel_password in the URL."
        case MasterNotFoundError():
            # The message quotes each Sentinel's client, with all its options.
            said = re.sub(r"<redis\..*?\)> - ", "", said)
            return (
                f"has no primary that a Sentinel knows of ({said}). "
                "Wait for the failover, or check TURNKEEP_REDIS_URL."
            )
        case exceptions.AuthenticationError():
            return "refused the password. Check TURNKEEP_REDIS_URL."
        case exceptions.OutOfMemoryError():
            return "is full. Raise its maxmemory, or delete old sessions."
        case exceptions.ReadOnlyError():
            return "is a read-only replica. Point TURNKEEP_REDIS_URL at the primary."
        case exceptions.NoPermissionError():
            return f"has an ACL that refused a command ({said}). {FIX_ACL}"
        case exceptions.ResponseError():
            return f"refused a command ({said}). Fix that in Redis."
    return f"is not answering ({said or 'timed out'}). Start it, or check TURNKEEP_REDIS_URL."
