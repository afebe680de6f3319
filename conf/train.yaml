defaults:
  - _self_
  # Each layer lies over those before it, and the command line over all. A tuned file also chooses the network.
  - optional env: Breakout
  - family: auto
  - algo: dqn
  - tuned: auto
  - sizes: none
  - override hydra/launcher: joblib

seed: 0  # one integer decides the whole run
steps: 1_000_000  # agent steps, summed over all environments
minutes: null  # stop after this much training time
target_score: null  # stop when the mean of the last 20 episodes reaches this
device: auto  # cpu, cuda, cuda:1 or mps; auto keeps small networks on the CPU, unless the simulator is on a GPU
precision: auto  # fp32, tf32 or bf16; for convolutions auto takes tf32 on a GPU, and on a CPU that has it bf16, unless its own fp32 kernels take the network
threads: auto  # for torch and the emulator; auto gives them the cores that the run may use, and torch 1 for a small network or beside a GPU
capture: auto  # replay recorded tensor operations: auto for our own code on a CPU; true for yours and for CUDA graphs too; false to debug a loss
run_dir: null  # by default runs/<algo>-<env>-<time>-<unique>; a folder that holds this same run continues it
resume: null  # a run folder to continue, with its own settings
init_from: null  # a run folder whose last agent gives the first weights, or RUN/checkpoints/best.pt
data: null  # a Minari data set for algo=bc or a replay learner, a CSV file of episodes for mc_prediction, a folder of images for glimpse, or SGF records for alphago
checkpoint_minutes: 5  # time between checkpoints

network: {}

env:
  name: ${hydra:runtime.choices.env}  # what env= chose
  num_envs: 8  # environments stepped together
  batched: auto  # true takes an id's vector_entry_point; auto does if it has no other, or if a function takes num_envs
  kwargs: {}  # arguments for the environment, as env.kwargs.NAME=VALUE
  wrappers: []  # Gymnasium wrappers, innermost first: module.Name, or {_target_: module.Name, ARGUMENT: VALUE}
  frame_stack: 1  # observe this many of the latest frames, up to 64; Atari always has 4
  index_argument: null  # an argument of the environment that receives its own number
  exclusive: false  # never open more than num_envs instances: evaluation then plays on the training environments
  action_mask: true  # obey info["action_mask"] where the environment gives one
  channels: auto  # where an image with three axes has its channels: first or last; auto tells by the shape
  exact_resume: auto  # auto replays Gymnasium's and ALE's simulators and saves any other's state; true replays any; false starts new episodes
  workers: auto  # processes that step the environments; 0 steps them in this one, and auto shares MuJoCo's among the cores
  timeout_seconds: 300  # a step or reset that takes longer ends the run
  sticky_actions: null  # Atari's repeat probability; by default 0, or 0.25 for a -v5 or -v0 id
  clip_rewards: true  # on Atari, the learner sees each reward's sign
  life_loss: true  # on Atari, a lost life ends the learner's return; the game goes on

eval:
  episodes: 10  # played on separate environments, during the run and at its end; 0 turns evaluation off
  every: 100_000  # agent steps between evaluations; 0 for the final one alone
  epsilon: 0.0  # the chance of a random action, with Discrete actions
  sample: false  # draw actions from the policy, instead of taking its most likely one
  max_steps: 10_000  # an episode is cut here, and the summary says so
  clip_steps: 200  # of the clip that an evaluation adds to TensorBoard, at most once a minute; 0 for none
  env:
    kwargs: {}  # laid over env.kwargs while evaluating
    sticky_actions: null  # Atari's repeat probability while evaluating; by default as in training

hydra:
  job: {name: deeprl}
