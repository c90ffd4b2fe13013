description: Tuning the smooth closure's width and penalty for accuracy and time, on the telegraph model
model: telegraph
seed: 1
design:
  - sample: sobol
    points: 64
    vary:
      sigma_on: loguniform(0.00282, 0.282)
      sigma_off: loguniform(0.211, 21.1)
      tau: loguniform(10, 1000)
stages:
  simulate: {paths: 10000, times: steady}
  fit: {closure: smooth}
  accuracy: {species: N}
tune:
  trials: 40
  minimize: [accuracy.hellinger, fit.seconds]
  vary:
    fit.width: uniform(0, 12)
    fit.penalty: loguniform(1e-3, 1e4)
