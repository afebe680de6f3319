# @package _global_
defaults: [policy_vectors, _self_]
