# @package _global_
defaults: [/network: patch, _self_]
network: {init: orthogonal, layer_norm: true}
env: {num_envs: 16}
eval: {sample: true}  # a greedy policy may never serve
algo:
  entropy_weight: 0.01
  normalize_rewards: false
