name: bursty
description: Geometric bursts, and removal after a fixed delay (Model II of Jiang et al. 2021)
species: {N: 0}
parameters: {alpha: 0.0282, b: 3.46, tau: 130}
reactions:
  - {equation: 0 -> N, rate: alpha, burst: {N: geometric(b)}}
  - {equation: N => 0, delay: tau}
