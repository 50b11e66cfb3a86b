"""Infers a configuration for `fwfm init`. Users find `infer` and `Draft` in `fk.config`."""
