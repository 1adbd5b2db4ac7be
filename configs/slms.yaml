# Sparsity-promoting LMS (Lee, Rao and Garudadri, 2017).
format: 1
canceller:
  rule: slms
guard:
  enabled: false  # so that studies see the algorithm alone; live mode turns it on
