"""`stylecap sweep dln`, for `ray job submit -- python tune/sweep_dln.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["sweep", "dln", *sys.argv[1:]])
