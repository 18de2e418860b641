"""What the desk's tools and guards need: the database, and each airline's model."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, LiteralString

from psycopg_pool import AsyncConnectionPool
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider


def openai_model(api_key: str) -> Model:
    return OpenAIResponsesModel("gpt-6.1-sol", provider=OpenAIProvider(api_key=api_key))


@dataclass
class Deps:
    pool: AsyncConnectionPool
    make_model: Callable[[str], Model]
    models: dict[str, Model] = field(default_factory=dict)
    """By API key, so that a model keeps its connections, and a new key gets a new one."""

    async def value(self, sql: LiteralString, *params: object) -> Any:
        """The first column of the first row, or None."""
        async with self.pool.connection() as connection:
            row = await (await connection.execute(sql, params)).fetchone()
        return row[0] if row else None

    async def model_of(self, airline: str) -> Model:
        key = await self.value("select model_key from airlines where id = %s", airline)
        if key is None:
            raise LookupError(f"there is no airline {airline!r}")
        if key not in self.models:
            self.models[key] = self.make_model(key)
        return self.models[key]

    async def loyalty_key(self, airline: str) -> str | None:
        key: str | None = await self.value(
            "select loyalty_key from airlines where id = %s", airline
        )
        return key
