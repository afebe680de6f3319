"""From what the user asked for to plain settings, through Hydra."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from deeprl.errors import UserError, unknown
from deeprl.settings import conf, references, user_code
from deeprl.settings.conf import CONF
from deeprl.settings.jobs import kind_of
from deeprl.settings.migrations import upgraded
from deeprl.settings.overrides import GROUPS, escaped, quoted
from deeprl.settings.schema import EnvSettings, Settings, assign, check, flatten

PER_ENV = re.compile(r"([\d_.]+) per env")  # in conf/sizes


@dataclasses.dataclass(frozen=True)
class Request:
    """A command line, or a call of `deeprl.train`."""

    overrides: Sequence[str]  # rewritten for Hydra
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # from Python, by dotted name
    folders: Sequence[Path] = ()  # the user's, with config files
    config_name: str = "train"

    @functools.cached_property
    def first_pass(self) -> DictConfig:
        return by_hydra(self)

    @property
    def typed(self) -> set[str]:
        """The names of the settings. Of a group, only the choice itself counts."""
        names = {one.partition("=")[0].lstrip("+") for one in (*self.overrides, *self.values)}
        return {f"{name}.name" if name in GROUPS else name for name in names}


class Look(Protocol):
    """At the environment that some settings name."""

    @property
    def is_batched(self) -> bool: ...
    def family(self, seed: int) -> str: ...


def compose(request: Request, look: Callable[[EnvSettings], Look]) -> dict[str, Any]:
    """In passes. The first shows the learner and the environment, which decide the family, tuned and sizes files."""
    first = request.first_pass
    choices, untuned = first.hydra.runtime.choices, _scaled(_plain(first, request), request)
    user_code.trust(
        untuned if untuned.get("resume") is None else {name: flatten(untuned).get(name) for name in request.typed}
    )
    if untuned.get("resume") is not None or "auto" not in (choices.get("family"), choices.get("tuned")):
        return untuned
    family, tuned, kind, sizes = choices.family, choices.tuned, kind_of(untuned["algo"]), []
    if kind.gymnasium:
        environment = look((settings := check(Settings, untuned)).env)
        memory = bool(untuned["network"].get("memory"))
        size = conf.sizes(choices.algo, untuned["algo"]["job"], environment.is_batched, memory, request.folders)
        if size != "none" == choices.get("sizes") and "sizes" not in request.typed:
            sizes = [f"sizes={size}"]
            environment = look(check(Settings, _over(untuned, request, *sizes)).env)  # with its final num_envs
        if family == "auto":
            family = environment.family(settings.seed)
    if tuned == "auto" and kind.network:
        tuned = conf.tuned(choices.algo, family, request.folders)
    return _over(untuned, request, f"family={family}", f"tuned={tuned}", *sizes)


def _over(untuned: dict[str, Any], request: Request, *layers: str) -> dict[str, Any]:
    values, choices = _plain(by_hydra(request, *layers), request), request.first_pass.hydra.runtime.choices
    # Our tuned settings must not lie over what the user's own algo/, network/ or env/ file says.
    before, chosen = flatten(untuned), set(request.typed)
    for group in GROUPS:
        for path, content in conf.lineage(group, str(choices.get(group)), request.folders).items():
            for name in () if path.is_relative_to(CONF) else flatten(content).keys() & before.keys():
                assign(values, name, before[name])
                chosen.add(name)
    experiment = choices.get("experiment") or choices.get("experiment@_global_")  # see `conf.packaged`
    for content in conf.lineage("experiment", str(experiment), request.folders).values():
        chosen |= flatten(content.get("experiment", content)).keys()
    if "algo.n_step" in chosen and "algo.n_step_start" in before:  # the user's n holds from the first step
        assign(values, "algo.n_step_start", before["algo.n_step_start"])
    return _scaled(values, request, *layers)


def _scaled(values: dict[str, Any], request: Request, *layers: str) -> dict[str, Any]:
    """With the sizes that grow with the number of environments."""
    rules = {name: PER_ENV.fullmatch(str(value)) for name, value in flatten(values).items() if "kwargs" not in name}
    if any(rules.values()):
        num_envs = check(EnvSettings, values["env"], "env.").num_envs
        beneath = flatten(_plain(by_hydra(request, *layers, "sizes=none"), request))
        for name, rule in rules.items():
            if rule and isinstance(beneath.get(name), int):
                assign(values, name, max(int(float(rule[1]) * num_envs), beneath[name]))
    return values


def by_hydra(request: Request, *more: str) -> DictConfig:
    """One composition, with Hydra's own settings under `hydra`."""
    folders = [CONF, *request.folders]
    name = request.config_name.removesuffix(".yaml")
    primary = next((folder for folder in folders[::-1] if (folder / f"{name}.yaml").exists()), CONF)
    others = ",".join(quoted(f"file://{folder}") for folder in folders if folder != primary)
    search = [f"hydra.searchpath=[{others}]"] if others else []
    with _own_hydra(), hydra.initialize_config_dir(str(primary), "deeprl", version_base="1.3"):
        return hydra.compose(
            name,
            [*search, *(conf.packaged(one, request.folders) for one in request.overrides), *more],
            return_hydra_config=True,
        )


def _plain(config: DictConfig, request: Request) -> dict[str, Any]:
    raw = cast(Any, OmegaConf.to_container(config))
    del raw["hydra"]
    if raw["env"]["name"] == "${hydra:runtime.choices.env}":
        raw["env"]["name"] = escaped(str(config.hydra.runtime.choices.env))
    if "${" in repr(raw):
        with _own_hydra():
            HydraConfig.instance().cfg = cast(Any, OmegaConf.masked_copy(config, ["hydra"]))  # for ${hydra:...}
            raw = _resolved(OmegaConf.create(raw), raw)
    values = upgraded(raw)  # it may be an older run's config.yaml
    for name, value in request.values.items():
        assign(values, name, value)
    return values


def _resolved(node: Any, raw: Any) -> Any:
    """With every interpolation resolved, except those that read an environment variable."""
    references.note(repr(raw))
    resolved = raw.copy()
    for key in list(raw) if isinstance(raw, dict) else range(len(raw)):
        if isinstance(raw[key], dict | list):
            resolved[key] = _resolved(node[key], raw[key])
        elif references.is_reference(raw[key]):
            value = node[key]  # which refuses a variable that is not set
            is_alone = not re.search(r"\$\{(?!oc\.)", raw[key])  # of the other settings
            resolved[key] = raw[key] if is_alone else references.hide(str(value))
        elif isinstance(raw[key], str) and "${" in raw[key]:
            value = node[key]
            resolved[key] = _resolved(value, OmegaConf.to_container(value)) if OmegaConf.is_config(value) else value
            resolved[key] = references.hide(value) if isinstance(value, str) else resolved[key]
    return resolved


@contextlib.contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself, and gets its state back. Hydra's errors become messages."""
    theirs = GlobalHydra.instance().hydra, HydraConfig.instance().cfg, VersionBase.instance().version_base
    GlobalHydra.instance().clear()
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError) as error:
        raise UserError(str(error)) from None
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg, VersionBase.instance().version_base = theirs


def refuse_typos(settings: Settings) -> None:
    """The built-in classes take what their files in conf/ hold, so this needs none of them imported."""
    for group, values in ("algo", settings.algo), ("network", settings.network):
        files = conf.lineage(group, str(values.get("name"))).values()
        known = {name: value for content in files for name, value in content.get(group, {}).items()}
        if known and known.get("_target_") == values.get("_target_"):
            for name in sorted(values.keys() - known.keys(), key=str):
                raise unknown("setting", str(name), known, prefix=f"{group}.")
