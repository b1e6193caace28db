"""What every task has in common: retries, a timeout, and a last line that says what it did."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from exploration.errors import NotYet, UserError

DEFAULT_ARGS: dict[str, Any] = {
    "owner": "exploration",
    "retries": 3,
    "retry_delay": timedelta(seconds=30),
    "retry_exponential_backoff": 2,
    "execution_timeout": timedelta(hours=6),
}


@contextmanager
def explained(*, retry: bool) -> Iterator[None]:
    """Data that has not arrived ends the run quietly. Without `retry`, a user's mistake fails it at once."""
    from exploration.storage.database import DatabaseUnavailable
    from exploration.tracking.store import TrackingUnavailable

    try:
        yield
    except NotYet as waiting:
        raise AirflowSkipException(str(waiting)) from None
    except UserError as error:
        if retry or isinstance(error, DatabaseUnavailable | TrackingUnavailable):
            raise
        raise AirflowFailException(str(error)) from None
