name: lotka-volterra
description: Prey X and predator Y (Jiang et al. 2022)
species: {X: 100, Y: 50}
parameters: {birth: 1, predation: 0.01, death: 0.3}
reactions:
  - {equation: X -> 2 X, rate: birth}
  - {equation: X + Y -> 2 Y, rate: predation}
  - {equation: Y -> 0, rate: death}
