title: "Experiment I: the effect of p on convergence"
configs:
  - config: slms
    vary: {canceller.p: [1, 1.25, 1.5, 1.75, 2]}
set:
  forward.gain_db: 26
  canceller.exact: true
  canceller.forgetting: 0.9
  # The preset's prefilters assume a path with no bass, which the synthetic ones have.
  canceller.band_limit: [1]
  canceller.whitener: [1, -0.9]
sounds: noise
seconds: 6
repeats: 5
paths:
  Measured: paths/*_free.wav
  Sparse: sparse.txt
  Dispersive: dispersive.txt
