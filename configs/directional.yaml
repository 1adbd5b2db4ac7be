# The classic adaptive differential microphone. It needs two microphones an ear.
format: 1
microphones: 2
stages:
  - directional
