# @package _global_
scale: small  # of the papers' experiments
