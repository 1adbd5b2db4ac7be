"""Nonnegative matrix factorisation with the β-divergence, plain and complex."""
