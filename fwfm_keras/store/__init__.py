"""A model folder and the files in it."""
