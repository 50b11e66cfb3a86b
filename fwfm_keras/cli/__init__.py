"""The `fwfm` command."""
