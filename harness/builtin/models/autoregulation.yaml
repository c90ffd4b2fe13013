name: autoregulation
description: A gene repressed by the dimer of its own protein (Jiang et al. 2022)
species: {g: 20, P2: 20, gP2: 20, r: 20, P: 20}
parameters:
  binding: 0.5
  unbinding: 1
  transcription: 0.15
  translation: 1
  dimerisation: 1.0    # the paper's 0.5, as `2 P` fires at k P (P - 1) / 2 here
  dissociation: 0.5
  rna_decay: 1.5
  protein_decay: 0.3
reactions:
  - {equation: g + P2 -> gP2, rate: binding}
  - {equation: gP2 -> g + P2, rate: unbinding}
  - {equation: g -> g + r, rate: transcription}
  - {equation: r -> r + P, rate: translation}
  - {equation: 2 P -> P2, rate: dimerisation}
  - {equation: P2 -> 2 P, rate: dissociation}
  - {equation: r -> 0, rate: rna_decay}
  - {equation: P -> 0, rate: protein_decay}
