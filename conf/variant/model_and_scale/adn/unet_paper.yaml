# @package _global_
data: {train_scenes: 800}
model: {width: 64, levels: 4}
optimizer: {lr: 0.0003}
training: {steps: 5600, strip_cells: 0, validate_every: 200}  # 28 epochs
