# @package _global_
# For a table, and for a model that is its own network.
defaults: [/network: null, _self_]
