# A file of format 1, as users keep them. Every later version must open it, so never edit it.
format: 1
rate_hz: 32000
ears: 2
vector: portable
forward:
  gain_db: 23.5
  delay_ms: 5.0
  loop_ms: 8.0
fitting: null
calibration:
  mic_db_spl: 110.0
  receiver_db_spl: 120.0
canceller:
  rule: slms
  taps: 200
  frozen: false
  start_path: null
  exact: true
  step: 0.01
  forgetting: 0.95
  epsilon: 1.0e-07
  whitener: [1.0, -0.9]
  lpc_order: 12
  band_limit: [1.0]
  p: 1.3
  c: 1.0e-05
limiter:
  ceiling_dbfs: -12.0
  sustained_dbfs: -30.0
guard:
  enabled: false
post: []
