# @package _global_
# 2D-ADN, rule (40): the report names the depth at which the training loss stops decreasing.
defaults:
  - common/adn_protocol
  - _self_
  - override /data: points
  - override /model: adn

hydra:
  sweeper:
    params:
      model.stages: 1,2,3,4,5,6,7,8
