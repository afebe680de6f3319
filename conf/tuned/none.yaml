# @package _global_
# A table needs no network.
