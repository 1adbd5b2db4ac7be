# IPNLMS with the l0 norm (Paleologu, Benesty and Ciochină, 2010).
format: 1
canceller:
  rule: ipnlms-l0
guard:
  enabled: false  # so that studies see the algorithm alone; live mode turns it on
