# @package _global_
# One complete recording at data.path, for testing; docs/data.md has the keys.
defaults:
  - /python/data/measured
