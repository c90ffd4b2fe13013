description: The propensity that an NN-CME learns for bursty transcription (Fig. 4 of Jiang et al. 2021)
model:
  name: bursty, by bursts in a delay
  species: {N: 0}
  parameters:
    # Model II has 0.0282 x 130.
    alpha_tau: 3.666
    b: 3.46
    tau: 130
    alpha: alpha_tau / tau
  reactions:
    - {equation: 0 -> N, rate: alpha, burst: {N: geometric(b)}}
    - {equation: N => 0, delay: tau}
seed: 1
repeats: 5
design:
  - sample: grid
    title: Model II
    stages: {propensity: {max_count: 30}}
  - sample: grid
    vary:
      alpha_tau: geomspace(0.03, 30, 10)
stages:
  simulate: {paths: 200000, times: steady}
  fit: {closure: smooth}
  propensity: {species: N}
report:
  plots:
    - title: How linear the propensity is
      x: alpha_tau
      y: {learnt: propensity.r_squared, exact: propensity.exact_r_squared}
      blocks: [1]
