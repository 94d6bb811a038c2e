"""Export a rule as SQL, for SQLite, DuckDB or PostgreSQL."""

from upstep.models.sql.query import to_sql

__all__ = ["to_sql"]
