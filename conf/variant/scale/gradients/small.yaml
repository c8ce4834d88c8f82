# @package _global_
defaults: [/variant/scale/adndeq/small, _self_]
training: {steps: 160}
