"""The schema's version, and its migration by the first process that finds it behind."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

VERSION = "0001"
"""The newest in `migrations/versions`. They count up, so an unknown one can be told to be newer."""
VERSION_TABLE = "turnkeep_alembic_version"
_LOCK = 0x7475726E6B656570


def version(connection: Connection) -> str:
    if not inspect(connection).has_table(VERSION_TABLE):
        return ""
    return connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}")) or ""


def upgrade(connection: Connection) -> None:
    """In one transaction, which other processes wait for."""
    from alembic import command, config  # slow, and rarely needed

    is_sqlite = connection.dialect.name == "sqlite"
    lock = "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_LOCK})"
    connection.exec_driver_sql(lock)
    settings = config.Config(attributes={"connection": connection})
    folder = str(Path(__file__).with_name("migrations"))
    settings.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(settings, VERSION)
    connection.commit()
