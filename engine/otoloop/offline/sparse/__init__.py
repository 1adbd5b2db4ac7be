"""Sparse coding of waveform frames with a learned dictionary."""
