# @package _global_
training: {steps: 5000}  # so that the paper's stopping rule ends it
