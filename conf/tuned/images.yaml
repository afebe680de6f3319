# @package _global_
# For a learner with no file of its own here.
defaults: [/network: small, _self_]
