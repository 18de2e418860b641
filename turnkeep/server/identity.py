"""Who is calling, and what they may do. It comes from the credential and from nowhere else."""

from turnkeep.core.asks.models import Ask
from turnkeep.core.ids import is_within
from turnkeep.core.wire import Wire
from turnkeep.server.errors import Forbidden
from turnkeep.store import END_USER, STAFF_ROLES


class Identity(Wire):
    name: str
    roles: list[str]
    prefix: str = ""
    """The caller may access only sessions whose ids start with this."""
    agents: list[str] | None = None
    """Those that the caller may name in a send. With None, any."""

    def has(self, role: str) -> bool:
        """Whether the caller has a staff role's rights. Every staff role includes `viewer`."""
        accepted = STAFF_ROLES if role == "viewer" else (role, "admin")
        return any(each in self.roles for each in accepted)

    def require(self, role: str, *, or_end_user: bool = False) -> None:
        if self.has(role):
            return
        if not (or_end_user and END_USER in self.roles):
            raise Forbidden(f"This needs the role {role}, which {self.name} lacks.")
        if not self.prefix:
            raise Forbidden(
                f"The role {END_USER} opens nothing without a prefix, and this credential has "
                "none. Ask for one with a prefix."
            )

    def can_access(self, session: str) -> bool:
        return is_within(session, self.prefix)

    def check_session(self, session: str) -> None:
        if not self.can_access(session):
            raise Forbidden(
                f"This credential reaches only sessions that start with {self.prefix!r}."
            )

    def check_agent(self, agent: str | None) -> None:
        if agent is not None and self.agents is not None and agent not in self.agents:
            others = f", or name one of: {', '.join(self.agents)}" if self.agents else ""
            raise Forbidden(
                f"This credential may not name the agent {agent!r}. Leave `agent` out{others}."
            )

    def check_decider(self, ask: Ask) -> None:
        """An end user decides only questions: `answer` and `deny` would also close an approval."""
        self.require("approver", or_end_user=ask.kind == "question")
