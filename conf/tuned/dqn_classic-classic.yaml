# @package _global_
defaults: [dqn-classic, _self_]
