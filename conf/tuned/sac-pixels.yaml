# @package _global_
defaults: [images, _self_]
steps: 300_000
algo: {lr: 0.0003, batch_size: 64, train_every: 2, replay_capacity: 100_000}
