description: When the predator-prey network can be recovered from noisy data (Figs. 2 to 6 of Jiang et al. 2022)
model: lotka-volterra
seed: 1
# 40 gives each share to within about 8 points.
repeats: 12
design:
  - sample: grid
    title: Both species
    vary:
      timecourse.dt: [1, 0.2, 2]
      timecourse.sigma: [0.2, 0.05, 0.5]
      identify.method: [nuts, sindy]
  - sample: grid
    title: Part of the state
    vary:
      timecourse.dt: [1, 0.2, 2]
      timecourse.observe: [[X], [Y], {total: X + Y}]
stages:
  timecourse: {end: 15, sigma: 0.2}
  identify:
    sigma: given
    initial: given
    library: [
      2 X -> 0, 2 Y -> 0, X -> 2 X, X + Y -> 2 Y, Y -> 0, X + Y -> 2 X, X -> 0, 2 Y -> Y,
      Y -> 2 Y, 2 X -> X, X + Y -> X, X + Y -> Y, 2 X -> Y, X -> Y, Y -> X, X -> 2 Y,
    ]
  recovery:
