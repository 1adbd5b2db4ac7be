# A behind-the-ear shell on a two-channel USB interface. UNTRIED ON HARDWARE.
# Copy this file, name your interface, and run `otoloop doctor --rig my-rig.yaml`.
format: 1

# A part of the name that `otoloop devices` lists; --device does the same. Nothing is ever opened
# in its place.
device: null
host_api: null  # the quickest that has the device: JACK, ASIO, Core Audio, ALSA, WASAPI, ...

rate_hz: 48000
block_frames: 64  # 1.3 ms. If `otoloop doctor` finds xruns, try 128.

# From 1, left ear first. With one ear, the first is used. With rear microphones, list each ear's,
# front first: [[1, 2], [3, 4]]. Turn direct monitoring off, and give an electret microphone its own
# supply: 48 V phantom power may destroy it.
input_channels: [1, 2]
output_channels: [1, 2]

# Until it is calibrated. A hearing-aid receiver is very sensitive, so a headphone socket can make
# even this too loud: start with the knob at its lowest.
uncalibrated_ceiling_dbfs: -20

# Once `otoloop calibrate --rig my-rig.yaml` has added its results below.
peak_db_spl: 100
sustained_db_spl: 85
