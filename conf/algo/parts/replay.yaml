# What every learner on replay has. Periods are in agent steps, whatever the number of environments.
defaults: [deep@_here_, _self_]
job: replay
n_step: 1  # rewards summed before bootstrapping
n_step_start: null  # a larger n to begin with, which spreads the first rewards faster (Schwarzer et al. 2023)
n_step_half_life: 200_000  # agent steps in which it halves, down to n_step
batch_size: 64  # rows of one gradient step
replay_capacity: 100_000  # steps that replay holds
learning_starts: 1000  # steps before the first update
train_every: 4  # steps between rounds of updates
train_every_doubles: []  # at these steps: once the first things are learned, new experience pays more than replaying
gradient_steps: 1  # updates in a round
replay: true  # false learns from the newest steps alone
prioritized: false  # draw steps from replay by their last error (Schaul et al. 2016)
priority_exponent: 0.5  # of that error; 0 is uniform
priority_correction: 0.5  # how much of the resulting bias the importance weights undo
shift: 0  # half of the updates see the images moved at random, by up to this many pixels (Kostrikov et al. 2021)
overlap: false  # learn while the environments step; actions are then one step's updates behind
data_share: 0.25  # of each batch that comes from the recorded episodes, with data=
