# @package _global_
# The 2D-ADN paper's protocol: point scenes under one mask, with half the samples at 0 dB.
defaults:
  - sweep
  - _self_
  - override /variant: adn

data:
  pattern: both
  ratio: 0.5
  snr_db: 0
