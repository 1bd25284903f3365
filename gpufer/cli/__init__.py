"""The `gpufer` command. Each command imports its work when it runs, so that help is instant."""

import logging
import sys

import typer

from gpufer.errors import GpuferError

app = typer.Typer(rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gpufer").setLevel(logging.INFO)
    try:
        app(prog_name="gpufer")
    except (GpuferError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
