from tests.postgres.isolation import no_outside_database  # noqa: F401
