# @package _global_
# The shipped adn weights: one model for every ratio and SNR.
defaults:
  - override /data: varied_aircraft
  - override /model: adn

data:
  ratio: [0.1, 1.0]
  snr_db: [-5, 25]

model:
  level: 0.05

optimizer:
  scenes: 48
