"""`python -m rayabc.cli`, for where the `rayabc` script is not on the path."""

from rayabc.cli import main

main()
