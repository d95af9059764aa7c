"""The project's PostgreSQL: one that the user names, or a private server that seqmill runs."""

from seqmill.postgres.connection import configured_dsn, connect, database, describe
from seqmill.postgres.server import PrivateServer

__all__ = ["PrivateServer", "configured_dsn", "connect", "database", "describe"]
