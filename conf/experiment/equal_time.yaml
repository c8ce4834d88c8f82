# @package _global_
# Every network on the same scenes for the same processor time. It makes the shipped baselines.
defaults:
  - common/sweep
  - common/every_condition
  - _self_
  - override /variant: equal_time
  - override /callbacks: processor_time

hydra:
  sweeper:
    params:
      model: unet,admmnet,dnadmmnet,pin,adsrnet,adndeq,priornet

data:
  test_scenes: 64

training:
  steps: 200000
  loss: picture
  batch_size: 4
  validate_every: 2500
