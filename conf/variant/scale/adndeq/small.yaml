# @package _global_
data: {train_scenes: 300, validation_scenes: 4, test_scenes: 8}
test: {masks: 3}
