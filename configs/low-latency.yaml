# The default canceller in a loop half as long, for open fittings.
format: 1
forward:
  loop_ms: 4
