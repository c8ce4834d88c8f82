# @package _global_
# 2D-ADN on its paper's scenes with half the samples at 0 dB: what `make run` trains.
defaults:
  - override /data: points
  - override /model: adn

data:
  pattern: both
  ratio: 0.5
  snr_db: 0
