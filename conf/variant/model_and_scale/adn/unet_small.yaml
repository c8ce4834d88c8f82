# @package _global_
# Fewer scenes than the paper's 800 would overfit.
data: {train_scenes: 800}
training: {steps: 600, strip_cells: 0, validate_every: 200}
