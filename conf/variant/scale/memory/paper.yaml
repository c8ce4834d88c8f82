# @package _global_
data: {size: 256}
