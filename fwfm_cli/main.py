"""The `fwfm` command. Subcommands import the library when they run, so that `--help` is quick."""

from fwfm_cli import console

app = console.new_app("Train, explain and serve factorization machines on click logs.")


def main() -> None:
    console.run(app)
