# @package _global_
# 2D-ADN at 10%, from a start that resembles message passing, with fewer knots and more scenes.
defaults:
  - common/adn_protocol
  - _self_
  - override /data: points
  - override /model: adn

hydra:
  sweeper:
    params:
      data.snr_db: 0,5
      model.modulus: false,true

data:
  ratio: 0.1
  train_scenes: 60

model: {rho: -0.9, eta: 0, level: 0.012, threshold: 0.17, knots: 31}
optimizer: {scenes: 60}
training: {steps: 150}
