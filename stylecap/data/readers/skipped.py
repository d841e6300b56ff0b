"""Counts of the records and files that readers skip, by reason."""

import logging
from collections import Counter
from pathlib import Path

SkipCounts = Counter[str]

logger = logging.getLogger(__name__)


def format_skip_counts(skipped: SkipCounts) -> str:
    """Format `skipped` as `reason: count` items, most frequent first; empty if all are zero."""
    return ", ".join(f"{reason}: {count:,}" for reason, count in (+skipped).most_common())


def log_skip_counts(path: Path | str, skipped: SkipCounts) -> None:
    """Log one line with the counts in `skipped` for `path`, unless all are zero."""
    if summary := format_skip_counts(skipped):
        logger.warning("Skipped in %s: %s.", path, summary)
