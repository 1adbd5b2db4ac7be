# A neural beamformer for whatever microphones there are: set `ears` and `microphones` to the rig's.
format: 1
forward:
  delay_ms: 5
stages:
  - speech-in-noise
