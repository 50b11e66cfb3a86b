"""What the pipeline remembers between runs: ML Metadata, input files and lineage."""
