"""The machine: its GPUs and its memory."""
