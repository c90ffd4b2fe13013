description: Is it cheaper to simulate more or to train an NN-CME? (Fig. 3 of Jiang et al. 2021)
# As shipped this takes three or four minutes on two cores. For a fuller figure raise `repeats`, and
# give the paper closure and the oscillator the paths and snapshots that the other blocks have.
seed: 1
repeats: 3
design:
  - sample: grid
    title: Model I
    model: constitutive
    vary:
      simulate.paths: [100, 1000, 10000, 100000]
      simulate.times: ["10:50:3", [4, 8, 14, 20, 26, 32, 38, 44, 50], "2:50:25"]
    stages:
      accuracy: {times: [2, 6, 36, 56]}
  - sample: grid
    title: Model I
    model: constitutive
    vary:
      simulate.paths: [1000, 10000]
      simulate.times: ["10:50:3", [4, 8, 14, 20, 26, 32, 38, 44, 50]]
    stages:
      fit:
        closure: paper
        width: 100
        output_scale: 1
        learning_rate: [[7, 0.25], [8, 0.12], [2, 0.02]]
        box: {N: 270}
      accuracy: {times: [2, 6, 36, 56]}
  - sample: grid
    title: Model II
    model: bursty
    vary: &smooth
      simulate.paths: [100, 1000, 10000, 100000, 1000000]
      simulate.times: ["0:400:3", "0:400:9", "0:400:41"]
  - sample: grid
    title: Model II
    model: bursty
    vary: &paper
      simulate.paths: [1000, 10000]
      simulate.times: ["0:400:9", "0:400:41"]
    stages: {fit: {closure: paper}}
  - {sample: grid, title: Model III, model: telegraph, vary: *smooth}
  - {sample: grid, title: Model III, model: telegraph, vary: *paper, stages: {fit: {closure: paper}}}
  - sample: grid
    title: Oscillator
    model: oscillator
    vary:
      simulate.paths: [100, 1000, 10000]
      simulate.times: ["10:100:10", "2:100:50"]
    stages:
      simulate: {observe: [Y]}
      accuracy: &late {times: [30, 50, 70, 100], reference_paths: 2000000}
  - sample: grid
    title: Oscillator
    model: oscillator
    vary:
      simulate.paths: [1000]
      simulate.times: ["10:100:10", "2:100:50"]
    stages:
      simulate: {observe: [Y]}
      fit: {closure: paper}
      accuracy: *late
stages:
  simulate: {times: "0:400:41", observe: [N]}
  fit: {closure: smooth}
  accuracy: {times: [150, 200, 300, 400], smoothed: true}
