format: 1
device: Interface
rate_hz: 48000
block_frames: 64
input_channels: [1, 2]
output_channels: [1, 2]
peak_db_spl: 98
sustained_db_spl: 82
calibration:
- device: Interface
  input_channel: 1
  output_channel: 1
  mic_db_spl: 112.0
  receiver_db_spl: 118.5
  probe_return_db: -24.5
- device: Interface
  input_channel: 2
  output_channel: 2
  mic_db_spl: 113.5
  receiver_db_spl: 117.0
  probe_return_db: -24.5
