# @package _global_
# ShapeNet airplanes under data.root; docs/data.md has the keys.
defaults:
  - /python/data/shapenet
