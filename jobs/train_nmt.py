"""`stylecap train nmt`, for `ray job submit -- python jobs/train_nmt.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["train", "nmt", *sys.argv[1:]])
