# @package _global_
defaults: [/variant/scale/adndeq/small, _self_]
data: {train_scenes: 100, validation_scenes: 2}
training: {steps: 250, batch_size: 4, validate_every: 50}  # ten epochs
