description: Estimating rates from snapshots of tracked cells (Fig. 7 of Jiang et al. 2021, with genes of our own)
model: bursty
seed: 1
repeats: 5
design:
  - sample: table
    title: 100 snapshots of 10,000 cells
    table: &genes
      - {alpha: 0.005, b: 20}
      - {alpha: 0.012, b: 8}
      - {alpha: 0.0282, b: 3.46}
      - {alpha: 0.05, b: 5}
      - {alpha: 0.1, b: 1.5}
  - sample: table
    title: 50 snapshots of 1,000 cells
    table: *genes
    stages: {simulate: {times: "8:400:50", paths: 1000}}
  - sample: grid
    title: Telegraph, 100 snapshots of 10,000 cells
    model: telegraph
    stages:
      fit:
        free: [sigma_on, sigma_off, rho]
        guess: {sigma_on: 3 * sigma_on, sigma_off: sigma_off / 3, rho: 3 * rho}
stages:
  simulate: {times: "4:400:100", paths: 10000, observe: [N]}
  fit: {free: [alpha, b], guess: {alpha: 3 * alpha, b: b / 3}}
