# @package _global_
# optimizer.clip_norm limits the gradient's norm, here and for any first-order optimizer.
defaults:
  - /python/optimizer/adam
