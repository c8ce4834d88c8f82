# @package _global_
model: {width: 32}
# At half its best rate for short runs, 0.005, it diverges after about 3,000 steps.
optimizer: {lr: 0.001}
