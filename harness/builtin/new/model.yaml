# yaml-language-server: $schema=.model.schema.json
name: delayed repression
description: A protein that represses its own gene, and takes time to make
species: {Pending: 0, P: 0}            # initial counts
parameters: {rate: 2, threshold: 8, hill: 4, tau: 6, decay: 0.15}
reactions:
  - {equation: 0 -> Pending, propensity: rate / (1 + (P / threshold)^hill)}
  - {equation: Pending => P, delay: tau}
  - {equation: P -> 0, rate: decay}
