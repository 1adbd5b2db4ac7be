"""Measures of feedback cancellation, sound quality and separation."""
