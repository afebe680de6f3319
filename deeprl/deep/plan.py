"""The plan of a deep learner: settings in, a job or an agent out."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import nn

from deeprl.agent import Agent
from deeprl.deep.cloning import CloningSettings
from deeprl.deep.episodes import EpisodeSettings
from deeprl.deep.evaluation import EpisodeEvaluator
from deeprl.deep.job import DeepJob
from deeprl.deep.replay import ReplaySettings
from deeprl.deep.rollouts import RolloutSettings
from deeprl.deep.standalone import Standalone
from deeprl.deep.wiring import Wiring
from deeprl.envs.resumable import Resumable
from deeprl.envs.source import Source
from deeprl.errors import UserError
from deeprl.experience import recorded
from deeprl.experience.collector import Collector
from deeprl.experience.frames import DeviceFrames, Frames
from deeprl.experience.normalizer import Normalizer, NormalizerSettings
from deeprl.experience.store import Store
from deeprl.harness.attributes import attributes_of
from deeprl.harness.plan import Setup, count_parameters, load_weights, seed_weights
from deeprl.interfaces import Arrays, State
from deeprl.networks import sparse
from deeprl.networks.inputs import Inputs
from deeprl.networks.torsos import Networks, Torso
from deeprl.runtime import limits
from deeprl.runtime.capture import Capture
from deeprl.runtime.descent import DescentSettings
from deeprl.runtime.lanes import Lanes
from deeprl.runtime.streams import Stream, derive, generator, seed_globals
from deeprl.runtime.team import team
from deeprl.runtime.transfer import CPU
from deeprl.settings import user_code
from deeprl.settings.schema import Section, Settings
from deeprl.spaces import Spaces

TRAININGS: dict[str, Callable[..., ReplaySettings | RolloutSettings | EpisodeSettings | CloningSettings]] = {
    "replay": ReplaySettings,
    "rollouts": RolloutSettings,
    "episodes": EpisodeSettings,
    "cloning": CloningSettings,
}
USUAL = ("replay", "target_network")  # worth a word only when they are off
CHUNK_BYTES = 2**24  # of float inputs in one pass through a network: more would fall out of the cache
SPARSE_CHUNK_BYTES = 4 * CHUNK_BYTES  # there the images stay bytes
CHUNK_ROWS = 2048
GPU_CHUNK_BYTES, GPU_CHUNK_ROWS = 2**27, 2**17


class DeepPlan:
    def __init__(self, settings: Settings) -> None:
        self.source = Source(settings.env)
        algo = Section("algo.", settings.algo, read=("name", "job", "_target_"))
        self.training = algo.bind(TRAININGS[settings.algo["job"]])()
        self.descent = algo.bind(DescentSettings)()
        self.normalization = algo.bind(NormalizerSettings)()
        learner = user_code.find(settings.algo["_target_"], nn.Module)
        self.make_learner = algo.bind(learner, 1)
        algo.refuse_the_rest()
        self.wiring = Wiring(settings.network)
        if self.wiring.cell and isinstance(self.training, ReplaySettings | CloningSettings):
            raise UserError(
                f"{settings.algo['name']} learns from single steps, so it cannot have network.memory. "
                "Use algo=pqn or algo=ppo, or show it the latest frames with env.frame_stack=4."
            )
        self.classes = [learner, *self.wiring.classes]
        self.users_code = not all(map(user_code.is_ours, self.classes))
        self.settings = dataclasses.replace(settings, algo=algo.checked, network=self.wiring.checked)

    def code(self) -> list[Any]:
        return self.classes

    def _learner(self, spaces: Spaces) -> tuple[Any, Networks]:
        seed_weights(self.settings.seed)
        networks = self.wiring.networks(spaces, self.normalization.normalize_observations)
        return self.make_learner(networks).eval(), networks

    def job(self, setup: Setup) -> DeepJob:
        settings, seed, num_envs = self.settings, self.settings.seed, self.source.own_envs
        training, own = self.training.part(), [team().rank] if team().rank else []  # the keys of its own streams
        env_threads = limits.cores() if settings.threads == "auto" else settings.threads
        self.source.take_over(setup.source)
        envs = setup.stack.enter_context(contextlib.closing(self.source.open(num_envs, env_threads, saves=True)))
        resumable = Resumable(
            envs,
            lambda index, generation: derive(seed, Stream.ENVIRONMENT, team().index(index), generation),
            settings.env.exact_resume,
        )
        observations = None if setup.saved else resumable.start()
        spaces = envs.spaces = _spaces(resumable, setup)
        learner, networks = self._learner(spaces)
        inputs, step_bytes = networks.inputs, Store.bytes_per_step(spaces) + 4 * networks.memory_size
        length = training.length(num_envs, step_bytes)
        store = Store(spaces, num_envs, length, envs.has_reset_steps, networks.memory_size)
        attributes = attributes_of(learner, "learner"), attributes_of(learner.policy, "policy")
        setup.load_first_weights(learner.policy)
        if setup.start_from and "algo.log_std" in setup.typed and hasattr(learner.policy, "log_std"):
            torch.nn.init.constant_(learner.policy.log_std, settings.algo["log_std"])
        with contextlib.chdir(setup.home):
            data = recorded.open_data(settings.data) if settings.data else None
        if team().size > 1:  # another kind of CPU may have rounded the first weights otherwise
            learner.load_state_dict(team().leaders(learner.state_dict()))
        exact = not all(map(user_code.is_ours, self.wiring.classes))
        suits_sparse = not self.users_code and sparse.suits(learner)
        capture = setup.place(learner, self.users_code, exact=exact, near=envs.device, sparse=suits_sparse)
        hardware = setup.hardware
        if own:
            seed_globals(derive(seed, Stream.NETWORK, *own))
        for torso in learner.modules():
            if isinstance(torso, Torso):
                torso.bf16 = hardware.precision == "bf16"
        if is_sparse := suits_sparse and (hardware.device, hardware.precision) == ("cpu", "fp32"):
            sparse.use(learner)
        device = torch.device(hardware.device)
        on_device = sum(one.nbytes for one in store.mirrored.values()) <= hardware.room()
        frames = (DeviceFrames if on_device else Frames)(store, device)
        if on_device and not resumable.replays:  # replaying needs its actions on the host
            envs.learners_gpu = str(torch.empty(0, device=device).device)
        collector = Collector(resumable, learner.policy, frames, generator(seed, Stream.EXPLORATION, *own), capture)
        if observations:
            collector.begin(observations)
        lanes, threads = Lanes(), min(env_threads, limits.asked_threads())
        if hardware.device == "cpu" and hardware.threads == 1 < threads and not self.users_code:
            lanes = Lanes(threads, setup.stack.enter_context(ThreadPoolExecutor(threads - 1)))
        network = settings.network["name" if user_code.is_ours(self.classes[1]) else "_target_"]
        network += f" with {self.wiring.options.memory} memory" * bool(networks.memories)
        most_rows = GPU_CHUNK_ROWS if hardware.is_cuda else CHUNK_ROWS
        chunk_bytes = GPU_CHUNK_BYTES if hardware.is_cuda else SPARSE_CHUNK_BYTES if is_sparse else CHUNK_BYTES
        job = DeepJob(
            learner=learner,
            model=learner,
            attributes=attributes[0],
            agent_attributes=attributes[1],
            spaces=spaces,
            collector=collector,
            frames=frames,
            normalizer=Normalizer(inputs, frames, self.normalization, _chunk_rows(inputs, CHUNK_BYTES, most_rows)),
            evaluator=EpisodeEvaluator(self.source, settings.eval, spaces, seed, device, env_threads),
            descent_settings=self.descent,
            total_steps=settings.steps,
            capture=capture,
            lanes=lanes,
            data=data,
            from_a_clone=bool(setup.start_from and setup.start_from.get("is_clone")),
            generator=generator(seed, Stream.MINIBATCHES, *own),
            chunk=_chunk_rows(inputs, chunk_bytes, most_rows),
            lines={
                "Learner": f"{settings.algo['name']}: {_options(settings.algo)}",
                "Experience": self.training.describe(settings.env.num_envs, step_bytes)
                + "; frames on the GPU" * on_device,
                "Network": f"{network}, {count_parameters(learner):,} parameters",
                "Environment": f"{settings.env.num_envs} x {settings.env.name}: {envs.describe()}",
            },
        )
        job.training = training.training(job)
        return job

    def evaluator(self, state: State) -> EpisodeEvaluator:
        settings, spaces = self.settings, Spaces.from_saved(state["spaces"])
        return EpisodeEvaluator(self.source, settings.eval, spaces, settings.seed, CPU, limits.cores())

    def agent(self, state: State) -> Agent:
        spaces = Spaces.from_saved(state["spaces"])
        learner, networks = self._learner(spaces)
        load_weights(learner.requires_grad_(False).policy, state)
        capture = Capture.choose("auto", "cpu", self.users_code)
        scale, sizes = float(networks.inputs.returns.deviation), [memory.size for memory in networks.memories]
        return Agent(
            learner.policy, spaces, scale, self.source.single, capture, self.wiring.actors_spaces(spaces), sizes
        )

    def exportable(self, agent: Agent) -> tuple[nn.Module, Arrays]:
        module = Standalone(agent)
        return module, module.examples()


def _spaces(resumable: Resumable, setup: Setup) -> Spaces:
    """A run keeps the spaces that it began with, and one that starts from another's weights reads images as it did."""
    spaces, facts, earlier = resumable.envs.spaces, resumable.facts, setup.saved or setup.start_from or {}
    theirs = Spaces.from_saved(earlier["spaces"]) if "spaces" in earlier else spaces
    is_alike = dataclasses.replace(theirs, masked=spaces.masked) == spaces
    if not setup.saved:
        if facts.objection:
            raise UserError(facts.objection)
        return dataclasses.replace(spaces, parts=theirs.parts) if is_alike else spaces
    if not is_alike or earlier.get("env", facts.kind) != facts.kind:
        was = f"{earlier.get('env', 'another environment')}, which {theirs.describe()}"
        raise UserError(f"This run was on {was}. Now it would be on {facts.kind}, which {spaces.describe()}.")
    return theirs


def _chunk_rows(inputs: Inputs, room: int, most: int) -> int:
    """A power of two."""
    floats = sum(torch.Size(shape).numel() for shape in inputs.shapes)
    return 1 << (max(1, min(most, room // (4 * floats))).bit_length() - 1)


def _options(algo: Mapping[str, Any]) -> str:
    """The few settings that say most about a learner, and every option that is on."""
    named = [f"{name} {algo[name]}" for name in ("lr", "gamma", "n_step", "returns", "baseline") if name in algo]
    when_off = {"quantiles": 1, "munchausen": 0, "weight_decay": 0}
    named += [f"{name} {algo[name]}" for name, off in when_off.items() if algo.get(name, off) != off]
    named += [f"no {name}" for name in USUAL if algo.get(name) is False]
    own = [] if algo["_target_"].startswith("deeprl.") else [algo["_target_"]]
    return ", ".join(
        [
            *own,
            algo["optimizer"],
            *named,
            *(name for name, value in algo.items() if value is True and name not in USUAL),
        ]
    )
