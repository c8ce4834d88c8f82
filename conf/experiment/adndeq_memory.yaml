# @package _global_
# Training memory against depth: solver steps for ADnDEQ, stages for DnADMM-Net.
defaults:
  - common/sweep
  - _self_
  - override /variant: memory

hydra:
  sweeper:
    params:
      model: adndeq,dnadmmnet
      training.equilibrium.forward_steps: 2,5,10,20

data:
  size: 64
  validation_scenes: 1
  test_scenes: 1

model: {width: 64}
training: {steps: 2, batch_size: 1, strip_cells: 0, measure_memory: true}
