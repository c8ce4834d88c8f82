# @package _global_
weights: priornet
