# otoloop sweep bench/two-rules.yaml --data DIR, where DIR holds the files named here.
title: NAL-RP and CAMFIT in closed loop, for the 83 Clarity listeners
listeners: audiograms/clarity_listeners.json
configs:
  - {name: NAL-RP, rule: nal-rp}
  - {name: CAMFIT, rule: camfit}
sounds: speech/*.flac
paths: paths/*_free.wav then paths/*_phone.wav@4
pairing: rotate
seconds: 6
excerpt_s: [3.75, 5.25]
level: -60 # soft speech: 55 dB SPL
noise_db: -30
scores: [haspi, estoi]
