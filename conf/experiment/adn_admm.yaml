# @package _global_
# 2D-ADN, Table 11: ADMM over a grid of λ and ρ. Read off the lowest validation error.
defaults:
  - common/adn_protocol
  - _self_
  - override /data: points
  - override /model: admm

hydra:
  sweeper:
    params:
      model.threshold: 0.05,0.07,0.085,0.1,0.15
      model.rho: 0.1,0.4,0.8

model: {fineness: 1}  # these scatterers lie on the grid
