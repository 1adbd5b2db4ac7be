"""Presets: what the aid does."""
