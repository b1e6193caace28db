"""All of Postgres."""
