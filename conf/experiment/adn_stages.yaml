# @package _global_
# 2D-ADN, Figures 20 and 21: stages.png in the run's directory, with the learned shrinkage.
defaults:
  - common/adn_protocol
  - _self_
  - override /data: points
  - override /model: adn

hydra:
  sweeper:
    params:
      model: adn

test:
  stages: true
