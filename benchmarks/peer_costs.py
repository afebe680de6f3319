"""Stable-Baselines3's side of `costs.py`, with PPO on CartPole: python peer_costs.py start|resume|use FOLDER"""

import json
import sys
import time
import timeit

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

what, path, env = sys.argv[1], f"{sys.argv[2]}/peer.zip", make_vec_env("CartPole-v1", 8, seed=0)
model = (
    PPO("MlpPolicy", env, n_steps=128, batch_size=256, device="cpu") if what == "start" else PPO.load(path, env, "cpu")
)
if what == "use":
    observation, start = env.reset()[0], time.perf_counter()
    _, lengths = evaluate_policy(model, env, 400, return_episode_rewards=True)
    speed = int(sum(lengths)) / (time.perf_counter() - start)
    act = min(timeit.repeat(lambda: model.predict(observation, deterministic=True), number=1000, repeat=5)) / 1000
    print(json.dumps({"act": act, "evaluation": speed}))
else:
    model.learn(1024).save(path)
    print("{}")
