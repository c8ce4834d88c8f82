# @package _global_
# Twenty epochs of whole scenes, one at a time, for every network.
data: {train_scenes: 1080, validation_scenes: 120}
test: {masks: 10}
optimizer:
  name: adam
  _target_: isarlab.training.optimizers.Adam
  lr: 0.001
  beta2: 0.999
  decay: 0.5
  decay_share: 0.5
training: {steps: 21600, batch_size: 1, loss: mse, validate_every: 1080, strip_cells: 0}
