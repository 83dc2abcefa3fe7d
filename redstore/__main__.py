"""`python -m redstore` is the `redstore` command."""

from redstore.ops.cli import main

main()
