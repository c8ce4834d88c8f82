# @package _global_
data: {test_scenes: 120}
