"""Backup of a task's latest checkpoint to S3, so that it survives the loss of the cluster."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from stylecap.errors import UserError
from stylecap.io.s3 import S3Directory
from stylecap.training.checkpoint import METRICS_FILE, STATE_FILE, CheckpointManager, TrainerState

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1


def download_checkpoint(checkpoints: CheckpointManager, uri: str) -> None:
    """Download the backup of `checkpoints` under the S3 prefix `uri`, if a complete one exists."""
    backup = _get_backup_directory(checkpoints, uri)
    if backup.read_commit_marker():
        backup.download_files(checkpoints.directory)


@contextmanager
def sync_checkpoints_to_s3(checkpoints: CheckpointManager, uri: str | None) -> Iterator[None]:
    """Upload each new checkpoint under the S3 prefix `uri`, on a thread, while the block runs.

    If the backup has a later step than `checkpoints`, it is downloaded first. Does nothing if
    `uri` is None.
    """
    if not uri:
        yield
        return
    backup = _get_backup_directory(checkpoints, uri)
    backup.check_writable()
    backup_step = TrainerState.model_validate_json(backup.read_commit_marker() or "{}").step
    if backup_step > checkpoints.load_state().step:
        backup.download_files(checkpoints.directory)

    stop_event = Event()
    thread = Thread(
        target=_upload_until_stopped, args=[checkpoints, backup, backup_step, stop_event]
    )
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _get_backup_directory(checkpoints: CheckpointManager, uri: str) -> S3Directory:
    return S3Directory(f"{uri.rstrip('/')}/{checkpoints.directory.name}", STATE_FILE)


def _upload_until_stopped(
    checkpoints: CheckpointManager, backup: S3Directory, backup_step: int, stop_event: Event
) -> None:
    is_stopped = False
    while not is_stopped:
        is_stopped = stop_event.wait(POLL_INTERVAL_SECONDS)
        if (step := checkpoints.load_state().step) > backup_step:
            backup_step = step
            try:
                _upload_checkpoint(checkpoints, backup)
            except UserError as error:
                log.warning("A checkpoint was not uploaded; training continues: %s", error)


def _upload_checkpoint(checkpoints: CheckpointManager, backup: S3Directory) -> None:
    state = checkpoints.load_state()
    paths = [
        *checkpoints.get_checkpoint_path(state.step).rglob("*"),
        checkpoints.get_best_weights_path(state.best_step),
    ]
    names = [path.relative_to(checkpoints.directory).as_posix() for path in paths if path.is_file()]
    # If the state has changed, the checkpoint may have been partly deleted while it was listed.
    if checkpoints.load_state() == state:
        commit_marker = state.model_dump_json().encode()
        backup.upload_files(checkpoints.directory, [*names, METRICS_FILE], commit_marker)
