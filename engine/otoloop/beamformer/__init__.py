"""The network behind the `speech-in-noise` stage: its design, its weights and its training."""
