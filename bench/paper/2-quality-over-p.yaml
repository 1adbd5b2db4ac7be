title: "Experiment II: speech quality over p"
configs:
  - config: slms
    vary: {canceller.p: [1, 1.25, 1.5, 1.75, 2]}
set:
  forward.gain_db: 26
  canceller.exact: true
  canceller.forgetting: 0.9
  canceller.whitener: [1, -2.01, 1]
  canceller.band_limit: [1, -1.8, 0.81]
sounds: speech/*.flac
pairing: rotate
seconds: 3
excerpt_s: [0, 3]
hasqi: true
paths:
  Free field: paths/*_free.wav
  Telephone: paths/*_phone.wav
