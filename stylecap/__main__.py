"""The entry point of `python -m stylecap`."""

from stylecap.cli import main

main()
