description: Where a fixed delay makes the telegraph model bimodal (Fig. 5a of Jiang et al. 2021)
model: telegraph
seed: 1
design:
  - sample: random
    title: Burst size varied
    points: 100
    vary:
      sigma_off: loguniform(0.211, 21.1)
      tau: loguniform(10, 1000)
  - sample: random
    title: Burst frequency varied
    points: 100
    vary:
      sigma_on: loguniform(0.00282, 0.282)
      tau: loguniform(10, 1000)
stages:
  simulate: {paths: 10000, times: steady}
  fit: {closure: smooth, observe: [N]}
  modes: {species: N}
  accuracy: {species: N}
report:
  # The paper's Eq. 9, with burst frequency sigma_on and burst size rho / sigma_off.
  curves:
    - label: Eq. 9, lower bound
      parameter: tau
      equals: (2 + 2 * sigma_off / rho) / sigma_on
      where: rho > sigma_off
    - label: Eq. 9, upper bound
      parameter: tau
      equals: (rho / sigma_off + sigma_off / rho + 2) / sigma_on
      where: rho > sigma_off
