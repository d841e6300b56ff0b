"""The order, timing and dropping of queued MLflow calls."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

from stylecap.tracking import retry_queue
from stylecap.tracking.retry_queue import RETRY_INTERVAL_SECONDS, RetryQueue


def test_calls_run_in_order_after_an_outage(monkeypatch):
    clock = Mock(return_value=0)
    monkeypatch.setattr(retry_queue, "time", SimpleNamespace(monotonic=clock))
    queue, log_step = RetryQueue(), Mock(side_effect=[ConnectionError, None, None, None])

    queue.submit_call(partial(log_step, 1))
    queue.submit_call(partial(log_step, 2))
    assert (log_step.call_count, queue.pending_count) == (1, 2)

    clock.return_value = RETRY_INTERVAL_SECONDS
    queue.submit_call(partial(log_step, 3))
    assert [call.args[0] for call in log_step.call_args_list] == [1, 1, 2, 3]
    assert queue.pending_count == 0


def test_rejected_call_does_not_block_later_calls():
    error = RuntimeError("invalid metric name")
    error.error_code = "INVALID_PARAMETER_VALUE"
    queue, later_call = RetryQueue(), Mock()
    queue.submit_call(Mock(side_effect=error))
    queue.submit_call(later_call)
    later_call.assert_called_once()
    assert queue.pending_count == 0
