title: "Experiment IV: speech quality of the five rules"
configs:
  - name: NLMS
    config: nlms
    set: &exact
      canceller.exact: true
      canceller.forgetting: 0.9
      canceller.whitener: [1, -2.01, 1]
      canceller.band_limit: [1, -1.8, 0.81]
  - {name: PNLMS, config: pnlms, set: *exact}
  - {name: IPNLMS, config: ipnlms, set: *exact}
  - {name: IPNLMS-l0, config: ipnlms-l0, set: *exact}
  - {name: SLMS, config: slms, set: *exact}
  - {name: Default, config: default}
set: {forward.gain_db: 26}
sounds: speech/*.flac
pairing: rotate
seconds: 3
excerpt_s: [0, 3]
hasqi: true
paths:
  Free field: paths/*_free.wav
  Telephone: paths/*_phone.wav
  Changing: paths/*_free.wav then paths/*_phone.wav@33.3% then paths/*_free.wav@66.7%
