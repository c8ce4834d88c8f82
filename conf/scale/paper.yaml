# @package _global_
scale: paper  # of the papers' experiments
