# @package _global_
# ADnDEQ, Figures 10 and 11: quality against solver steps, for the shipped weights.
defaults:
  - common/adndeq_protocol
  - _self_
  - override /model: adndeq

hydra:
  sweeper:
    params:
      model: adndeq
      model.warm_start: false

weights: adndeq

test:
  grid:
    model: {tolerance: [0], max_steps: [1, 2, 5, 10, 20, 50, 100]}

training: {steps: 0}
