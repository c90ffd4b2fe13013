description: Three models of transcription in time (Fig. 2 of Jiang et al. 2021, whose Model I scores 0.021)
seed: 1
repeats: 5
design:
  - sample: grid
    title: Model I
    model: constitutive
    stages:
      simulate: {times: "2:56:28"}
      accuracy: {times: [2, 6, 36, 56]}
  - sample: grid
    title: Model II
    model: bursty
  - sample: grid
    title: Model III
    model: telegraph
  - sample: grid
    title: Model III, slow switching
    model: telegraph
    parameters: {sigma_on: 1, sigma_off: 1, rho: 20, tau: 1}
    stages:
      simulate: {times: "0:10:41"}
      accuracy: {times: [0.5, 1.5, 3, 10]}
  - sample: grid
    title: Model I, as published
    model: constitutive
    stages:
      simulate: {times: [4, 8, 14, 20, 26, 32, 38, 44, 50]}
      fit:
        closure: paper
        width: 100
        output_scale: 1
        learning_rate: [[7, 0.25], [8, 0.12], [2, 0.02]]
        box: {N: 270}
      accuracy: {times: [2, 6, 36, 56]}
stages:
  simulate: {paths: 1000, times: "0:400:41", observe: [N]}
  fit: {closure: smooth}
  accuracy: {times: [150, 200, 300, 400]}
