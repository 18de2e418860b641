"""Reports that sum over turns."""

from datetime import date

from turnkeep.core.reports.queries import Period, UsageRow, check_group, check_texts
from turnkeep.service import reports
from turnkeep.service.backend import Backend


class Reports:
    """Sums over turns. It is `Client.reports`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    async def usage(
        self,
        since: date | None = None,
        until: date | None = None,
        group_by: str = "tenant",
        *,
        session_prefix: str = "",
    ) -> list[UsageRow]:
        """What the model requests from `since` up to `until` used, in the order of the rows' keys.

        Args:
            since: a datetime with a time zone, or a date, which starts at midnight UTC.
            group_by: `tenant`, `agent`, `model`, `day` or `label:NAME`.
        """
        check_group(group_by)
        check_texts(session_prefix=session_prefix)
        found = await reports.usage(
            self._backend, Period.of(since, until), group_by, session_prefix
        )
        return [UsageRow(key=key, usage=found[key]) for key in sorted(found)]
