# No canceller.
format: 1
canceller:
  rule: "off"
guard:
  enabled: false  # so that studies hear the howl; live mode turns it on
