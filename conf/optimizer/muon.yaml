# @package _global_
# Adam, with orthogonalized steps for the wide convolution kernels.
defaults:
  - /python/optimizer/muon
