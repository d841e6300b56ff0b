"""`stylecap train dln`, for `ray job submit -- python jobs/train_dln.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["train", "dln", *sys.argv[1:]])
