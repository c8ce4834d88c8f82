# @package _global_
# Half a cosine, down to `final` times the rate.
defaults:
  - /python/scheduler/cosine
