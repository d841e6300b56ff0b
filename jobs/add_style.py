"""`stylecap add-style`, for `ray job submit -- python jobs/add_style.py [FLAGS]`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["add-style", *sys.argv[1:]])
