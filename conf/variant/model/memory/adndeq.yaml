# @package _global_
model: {tolerance: 0}
training: {equilibrium: {denoiser_share: 0, unrolled_share: 0}}
