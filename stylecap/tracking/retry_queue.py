"""A queue that holds MLflow calls, in order, for as long as the store is unavailable.

MLflow's own retries end after some minutes, and then drop the data. They block the caller unless
logging is asynchronous, which does not cover artifacts, child runs or a run's status.
"""

import logging
import time
from collections import deque
from collections.abc import Callable

log = logging.getLogger(__name__)

RETRY_INTERVAL_SECONDS = 60
MAX_MESSAGE_LENGTH = 200


class RetryQueue:
    """Runs calls on the calling thread. A failure is logged as a warning and never raised.

    A call that the store rejects as invalid is dropped. After any other failure, that call and all
    later ones stay queued for at least `RETRY_INTERVAL_SECONDS`.
    """

    def __init__(self) -> None:
        self._pending_calls: deque[Callable[[], object]] = deque()
        self._next_attempt_time = 0.0

    @property
    def pending_count(self) -> int:
        """The number of calls that are waiting for a retry."""
        return len(self._pending_calls)

    def submit_call(self, call: Callable[[], object]) -> None:
        """Queue `call`, and run the queued calls unless the retry interval is still running."""
        self._pending_calls.append(call)
        if time.monotonic() >= self._next_attempt_time:
            self.flush()

    def flush(self) -> None:
        """Run the queued calls now, up to the first one that fails and must be retried."""
        while self._pending_calls:
            try:
                self._pending_calls[0]()
            except Exception as error:  # no failure to log may end the training
                message = str(error)[:MAX_MESSAGE_LENGTH]
                log.warning("An MLflow call failed; the run continues: %s", message)
                if getattr(error, "error_code", None) != "INVALID_PARAMETER_VALUE":
                    self._next_attempt_time = time.monotonic() + RETRY_INTERVAL_SECONDS
                    return
            self._pending_calls.popleft()
        self._next_attempt_time = 0
