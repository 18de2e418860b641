"""What is wrong with a Redis that answers: its version, its user's rights and its settings."""

import json

from turnkeep.store.database import Database
from turnkeep.store.failures import FIX_ACL

LOWEST_VERSION = 7
"""An older Redis cannot check a script's rights before it writes."""

_BY_ARGUMENTS = (
    (0, "TIME"),
    (1, "DEL EXISTS HGETALL HLEN HVALS LLEN SCAN SMEMBERS SUBSCRIBE UNLINK UNSUBSCRIBE ZCARD"),
    (1, "HKEYS SCARD"),
    (2, "EVAL EVALSHA EXPIRE HDEL HEXISTS HGET HMGET HSCAN LINDEX PEXPIRE PUBLISH RPUSH SADD"),
    (2, "HRANDFIELD ZSCAN LPOS SISMEMBER SREM ZREM ZSCORE"),
    (3, "HINCRBYFLOAT HSET HSETNX LRANGE LREM LSET XRANGE ZADD ZRANGEBYLEX ZRANGEBYSCORE"),
    (3, "ZREMRANGEBYRANK ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX"),
    (4, "XADD"),
)
COMMANDS = {name: arguments for arguments, names in _BY_ARGUMENTS for name in names.split()}
"""Every command that the store needs, with the fewest arguments that it takes."""

_DENIED = """
local denied = {}
for _, command in ipairs(cjson.decode(ARGV[1])) do
  local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
  if not (known and allowed) then denied[#denied + 1] = command[1] end
end
return denied
"""

_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}


def is_too_old(version: str) -> bool:
    major = version.partition(".")[0]
    return major.isdecimal() and int(major) < LOWEST_VERSION


class Inspection:
    def __init__(self, db: Database) -> None:
        self._db = db

    async def unmet_needs(self) -> list[str]:
        db = self._db
        if is_too_old(db.version):
            return [f"Redis {db.version} is too old. Upgrade it to {LOWEST_VERSION}.0 or newer."]
        needed = {**COMMANDS, "WAIT": 2} if db.settings.redis_replicas else COMMANDS
        samples = [
            [name, *[key, "0", "0", "0"][:arguments]]
            for name, arguments in needed.items()
            for key in (db.keys.shared + "probe", db.keys.session("probe").meta)
        ]
        denied = await db.ask_node("EVAL", _DENIED, 0, json.dumps(samples))
        names = ["EVAL"] if denied is None else sorted({name.decode() for name in denied})
        if not names:
            return []
        return [f"Redis does not allow {', '.join(names)} on {db.keys.prefix}*. {FIX_ACL}"]

    async def durability(self) -> tuple[list[str], list[str]]:
        """The settings with which Redis can lose what it has acknowledged, and those it hides."""
        nodes = await self._settings()
        unsafe = [
            f"Redis has `{name} {found}` and can lose sessions. Set `{name} {value}`."
            for name, value in _DURABLE.items()
            for found in sorted({node.get(name, value) for node in nodes} - {value})
        ]
        hidden = ", ".join(
            f"{name} {value}"
            for name, value in _DURABLE.items()
            if any(name not in node for node in nodes)
        )
        check = f"Redis hides its settings. Check with its provider that it has: {hidden}."
        return unsafe, [check] if hidden else []

    async def _settings(self) -> list[dict[str, str]]:
        """Of each primary. Managed services forbid CONFIG, and INFO then tells two of the three."""
        nodes = []
        for config, info in await self._db.ask_primaries(("CONFIG GET", *_DURABLE), ("INFO",)):
            told = {}
            if "aof_enabled" in info:
                told["appendonly"] = "yes" if info["aof_enabled"] else "no"
            if "maxmemory_policy" in info:
                told["maxmemory-policy"] = info["maxmemory_policy"]
            nodes.append(told | config)
        return nodes
