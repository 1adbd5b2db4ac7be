# Improved PNLMS (Benesty and Gay, 2002).
format: 1
canceller:
  rule: ipnlms
guard:
  enabled: false  # so that studies see the algorithm alone; live mode turns it on
