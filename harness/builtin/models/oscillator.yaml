name: oscillator
description: X matures after a delay into Y, which represses X (Fig. 6 of Jiang et al. 2021)
species: {X: 0, Y: 0}
parameters: {tau: 10}
reactions:
  - {equation: 0 -> X, propensity: 1 / (1 + Y^2)}
  - {equation: X => Y, delay: tau}
  - {equation: Y -> 0, propensity: Y / (1 + Y)}
