# @package _global_
defaults: [dqn_gpu-atari, _self_]
eval: {epsilon: 0.0}
algo: {replay_capacity: 100_000}  # other images are not grey 84x84, and take more memory
