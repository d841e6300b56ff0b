"""`stylecap train pivot`, for `ray job submit -- python jobs/train_pivot.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["train", "pivot", *sys.argv[1:]])
