# @package _global_
defaults: [/network: patch, _self_]
network: {layer_norm: true}
env: {num_envs: 32}
eval: {epsilon: 0.01}
algo: {epsilon_steps: 200_000, normalize_observations: true}
