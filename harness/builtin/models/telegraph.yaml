name: telegraph
description: A switching promoter, and removal after a fixed delay (Model III of Jiang et al. 2021)
species: {Goff: 1, Gon: 0, N: 0}
parameters: {sigma_on: 0.0282, sigma_off: 0.609, rho: 2.11, tau: 130}
reactions:
  - {equation: Goff -> Gon, rate: sigma_on}
  - {equation: Gon -> Goff, rate: sigma_off}
  - {equation: Gon -> Gon + N, rate: rho}
  - {equation: N => 0, delay: tau}
