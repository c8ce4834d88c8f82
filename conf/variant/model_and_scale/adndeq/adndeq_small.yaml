# @package _global_
training: {steps: 300, validate_every: 301}
