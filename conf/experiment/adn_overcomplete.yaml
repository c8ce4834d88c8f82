# @package _global_
# 2D-ADN, Tables 9 and 10, with the over-complete dictionaries that its (1) specifies.
# The image keeps its 128×128 pixels, and the echo is half as long on each side.
defaults:
  - common/adn_protocol
  - _self_
  - override /data: points
  - override /model: adn

hydra:
  sweeper:
    params:
      data.ratio: 0.25,0.1
      data.snr_db: 0,5,10

data:
  size: 64
  oversample: 2
