"""The special token ids of every vocabulary that stylecap trains."""

START_ID, END_ID, UNKNOWN_ID = 0, 1, 2
"""Only word-level vocabularies have `UNKNOWN_ID`."""
NUM_SPECIAL_TOKENS = 3
PAD_ID = -1
"""Fills a batch to a rectangle. It is in no vocabulary, and the loss ignores it."""
