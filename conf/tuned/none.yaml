# @package _global_
# A table needs no network.
defaults: [/network: null, _self_]
