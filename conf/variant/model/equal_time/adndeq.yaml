# @package _global_
optimizer: {lr: 0.005}
model: {warm_start: true, clean_share: 0.005, tolerance: 0.005}
training:
  equilibrium: {denoiser_share: 0.03, unrolled_share: 0.45, shortest_solve: 6, forward_steps: 40, settling: 2.0}
