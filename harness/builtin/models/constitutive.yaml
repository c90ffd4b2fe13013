name: constitutive
description: Steady transcription, and removal after a fixed delay (Model I of Jiang et al. 2021)
species: {N: 0}
parameters: {rho: 20, tau: 10}
reactions:
  - {equation: 0 -> N, rate: rho}
  - {equation: N => 0, delay: tau}
