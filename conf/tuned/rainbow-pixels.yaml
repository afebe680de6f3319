# @package _global_
defaults: [dqn-pixels, _self_]
algo: {munchausen: 0.0, epsilon_end: 0.0, epsilon_steps: 5000}
