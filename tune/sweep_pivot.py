"""`stylecap sweep pivot`, for `ray job submit -- python tune/sweep_pivot.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["sweep", "pivot", *sys.argv[1:]])
