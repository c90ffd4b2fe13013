description: Finding a self-repressing gene's network among 260 reactions (Figs. 7 to 9 of Jiang et al. 2022)
model: autoregulation
seed: 1
repeats: 3
design:
  # The published data cannot tell the truth from smaller networks. Eight trajectories can.
  - sample: grid
    title: As published
    stages: {timecourse: &published {dt: 0.05, end: 0.5, sigma: 0.07}}
  - sample: grid
    title: As published, four reactions known
    stages:
      timecourse: *published
      identify: &known
        known:
          g + P2 -> gP2: lognormal(log(0.5), 0.1)
          gP2 -> g + P2: lognormal(log(1), 0.1)
          g -> g + r: lognormal(log(0.15), 0.1)
          r -> r + P: lognormal(log(1), 0.1)
  - sample: grid
    title: Eight trajectories
    parameters: {protein_decay: 0.15}
    stages:
      timecourse: &eight
        trajectories: 8
        starts: loguniform(0.5, 20)
        sigma: 0.02
        times: [
          0.02, 0.026, 0.034, 0.044, 0.057, 0.074, 0.095, 0.12, 0.16, 0.21, 0.27, 0.35,
          0.46, 0.59, 0.77, 1, 1.3, 1.7, 2.2, 2.8, 3.7, 4.8, 6.2, 8,
        ]
  - sample: grid
    title: Eight trajectories, four reactions known
    parameters: {protein_decay: 0.15}
    stages: {timecourse: *eight, identify: *known}
stages:
  timecourse:
  identify: {library: paper, sigma: given, initial: given}
  recovery:
