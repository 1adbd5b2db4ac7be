format: 1
rate_hz: 16000
ears: 1
vector: portable
forward:
  gain_db: 12.0
  delay_ms: auto
  loop_ms: 8.0
fitting: null
calibration:
  mic_db_spl: 115.0
  receiver_db_spl: 115.0
canceller:
  rule: kalman
  taps: 100
  frozen: false
  start_path: null
  tail_ms: 48.0
limiter:
  ceiling_dbfs: -20.0
  sustained_dbfs: null
guard:
  enabled: true
post: []
