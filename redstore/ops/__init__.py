"""The `redstore` command."""
