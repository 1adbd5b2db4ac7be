"""The engine: Python's handle on the C kernel."""
