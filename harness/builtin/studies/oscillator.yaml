description: A delayed feedback loop, trained on Y alone and predicting X (Fig. 6 of Jiang et al. 2021)
model: oscillator
seed: 1
repeats: 5
stages:
  simulate: {paths: 10000, times: "2:100:50"}
  fit: {observe: [Y]}
  seen: {stage: accuracy, species: Y}
  unseen: {stage: accuracy, species: X}
