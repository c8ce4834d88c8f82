# @package _global_
# Your recordings under data.root; docs/data.md has the keys.
defaults:
  - /python/data/recordings
