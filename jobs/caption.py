"""`stylecap caption --on-ray`, for `ray job submit -- python jobs/caption.py IMAGES`."""

import sys

from stylecap.cli import main

if __name__ == "__main__":
    main(["caption", "--on-ray", *sys.argv[1:]])
