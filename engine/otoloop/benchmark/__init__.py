"""How long the engine takes for a block, and how long sound takes to pass through it."""
