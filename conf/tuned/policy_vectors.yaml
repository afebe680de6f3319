# @package _global_
defaults: [/network: mlp, _self_]
network: {activation: tanh, init: orthogonal}
