# @package _global_
# Anderson, with and without its momentum step, Broyden and plain iteration, on the shipped weights.
defaults:
  - common/adndeq_protocol
  - _self_
  - override /model: adndeq

hydra:
  sweeper:
    params:
      model.solver: anderson,broyden,plain
      data.ratio: 0.25,0.1
      model.warm_start: false

weights: adndeq

training: {steps: 0}

test:
  grid:
    model: {momentum: [0.3, null]}
