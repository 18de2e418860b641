"""Alembic runs this, with the connection that `schema.upgrade` gives it."""

from alembic import context

from turnkeep.sql.schema import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
