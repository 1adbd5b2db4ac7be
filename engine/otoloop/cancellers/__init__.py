"""Feedback cancellers: their settings, and their construction in the kernel."""
