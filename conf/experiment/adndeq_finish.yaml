# @package _global_
# The second run for the shipped adndeq weights: the default model's data, from the paper's start,
# and only the implicit gradient. Add model.warm_start=false, and weights= with the result of
# experiment=adndeq_shipped.
defaults:
  - common/every_condition
  - _self_
  - override /model: adndeq

seed: 1

optimizer:
  lr: 0.0015

training:
  steps: 1700
  loss: picture
  batch_size: 4
  validate_every: 900
  equilibrium:
    denoiser_share: 0
    unrolled_share: 0
    shortest_solve: 8
    forward_steps: 36
    backward_steps: 8
    settling: 1.0
