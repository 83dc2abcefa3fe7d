"""The entry point of the `redstore` command."""

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def redstore() -> None:
    """See, fix, back up and erase what redstore keeps in Redis."""


def main() -> None:
    """Run the command."""
    app(prog_name="redstore")
