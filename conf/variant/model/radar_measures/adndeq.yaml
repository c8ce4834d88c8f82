# @package _global_
weights: adndeq
