# yaml-language-server: $schema=.study.schema.json
name: delayed-repression
description: How the delay and the steepness of repression shape the protein's distribution
model: model.yaml
design:
  - sample: grid
    vary:
      tau: [2, 6, 12]
      hill: [2, 4]
stages:
  simulate: {times: steady, paths: 20000}
  fit:                                 # an NN-CME, trained on those samples
  modes: {species: P}
  accuracy: {species: P, reference_paths: 1000000}
