# Proportionate NLMS (Duttweiler, 2000).
format: 1
canceller:
  rule: pnlms
guard:
  enabled: false  # so that studies see the algorithm alone; live mode turns it on
