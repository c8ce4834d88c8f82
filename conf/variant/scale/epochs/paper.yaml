# @package _global_
defaults: [/variant/scale/adndeq/paper]
