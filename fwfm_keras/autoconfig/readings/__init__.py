"""The ways to read a column. Each module tries one, and returns None if it does not fit."""
