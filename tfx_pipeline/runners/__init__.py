"""Ways to run the pipeline: on this machine, on Vertex AI, and as a demo."""
