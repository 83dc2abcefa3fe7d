"""The `redstore` command. It uses only the public API."""
