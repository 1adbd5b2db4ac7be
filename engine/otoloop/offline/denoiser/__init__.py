"""The network that `denoise` runs, and its training."""
