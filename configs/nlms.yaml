# Normalised LMS, the baseline of the SLMS paper.
format: 1
canceller:
  rule: nlms
guard:
  enabled: false  # so that studies see the algorithm alone; live mode turns it on
