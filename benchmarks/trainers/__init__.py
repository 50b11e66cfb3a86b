"""One module for each library that `benchmarks.models` times, each run by its own interpreter."""
