# @package _global_
defaults: [/network: mlp, _self_]
network: {hidden: [256, 256]}
steps: 300_000
env: {num_envs: 4}
eval: {every: 25_000}
algo: {learning_starts: 5000}
