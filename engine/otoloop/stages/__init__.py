"""The built-in stages. Each module holds one `Stage` class, and is found by its name."""
