"""What people type, made into what Hydra composes. Nothing here imports torch, so typos are refused at once."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.singleton import Singleton
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf

from deeprl.errors import UserError, unknown
from deeprl.migrations import upgraded
from deeprl.settings import EnvSettings, Settings, assign, check

_PACKAGE = Path(__file__).parent
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # installed, or a checkout
GROUPS = ("algo", "network", "env")
TEXTS: tuple[str, ...] = ("run_dir", "resume", "init_from", "data", "algo.policy", "env.kwargs.map")  # never parsed
TEXTS += ("algo.teacher", "algo.match.opponent", "algo.match.folder")
OWN_NETWORK = {  # or none
    path.stem
    for path in CONF.glob("algo/*.yaml")
    if re.search(r"job: (tabular|glimpse|alphago)", path.read_text(encoding="utf-8"))
}
# Where a learner has no file in conf/tuned for a family, it takes the next one's.
KIN = {"pixels": "atari", "discrete": "classic", "mujoco": "classic"}


def options(group: str, folders: Iterable[Path] = ()) -> list[str]:
    """The files of a group, in conf/ and in the user's config folders."""
    return sorted({path.stem for folder in (CONF, *folders) for path in (folder / group).glob("[!_]*.yaml")})


def choose(group: str, typed: str, folders: Iterable[Path] = ()) -> str:
    known = options(group, folders)
    for option in known:
        if option.lower() == typed.strip().lower().replace("-", "_") or option == typed:
            return option
    raise unknown(group, typed, known)


def quoted(text: str) -> str:
    """As an override's value that stays text, whatever it holds."""
    return QuotedString(escaped(text), Quote.single).with_quotes()


def escaped(text: str) -> str:
    """So that OmegaConf sees no interpolation in it."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def rewrite(argument: str, folders: Iterable[Path] = (), sweep: bool = False) -> str:
    """One typed override, as Hydra needs it. Any setting may be named: the parts themselves refuse typos."""
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if name.startswith(("hydra", "~")) or "@" in name:
        return argument
    if not equals:
        raise UserError(f"'{argument}' is not a setting. Write them as name=value, with no spaces around the =.")
    name = {f"{group}.name": group for group in GROUPS}.get(name, name)
    if name in GROUPS:
        choices = value.split(",")
        if name == "env":
            return "env=" + ",".join(quoted(choice.strip("'\"")) for choice in choices)
        return f"{name}=" + ",".join(choose(name, choice, folders) for choice in choices)
    if name in ("family", "tuned"):
        return f"{name}={value}"
    if any((folder / name).is_dir() for folder in (CONF, *folders)):  # such as the user's experiments
        return f"+{name}={value}"
    if value in ("None", "null"):
        return f"++{name}=null"
    if name in TEXTS and not (sweep and name != "run_dir"):
        is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
        value = quoted(value[1:-1] if is_quoted else value)
    return f"++{name}={value}"


def typed_names(overrides: Iterable[str]) -> set[str]:
    """Of a group, only the choice itself counts as typed."""
    names = {override.partition("=")[0].lstrip("+") for override in overrides}
    return {f"{name}.name" if name in GROUPS else name for name in names}


def refuse_typos(settings: Settings) -> None:
    """The built-in classes take what their files in conf/ hold, so this needs none of them imported."""
    for group, values in ("algo", settings.algo), ("network", settings.network):
        known = _declared(group, values["name"]) if values.get("name") in options(group) else {}
        if known and known.get("_target_") == values.get("_target_"):
            for name in sorted(values.keys() - known.keys(), key=str):
                raise unknown("setting", str(name), known, prefix=f"{group}.")


def _declared(group: str, name: str) -> dict[str, Any]:
    content = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    declared: dict[str, Any] = {}
    for included in content.pop("defaults", []):
        if isinstance(included, str) and included != "_self_":
            declared |= _declared(group, included.partition("@")[0])
    return declared | dict(content.get(group, content))


def _family(env: Mapping[str, Any]) -> str:
    """`env` holds the name, and what else was typed."""
    from deeprl.envs.source import Source

    defaults = yaml.safe_load((CONF / "train.yaml").read_bytes())["env"]
    try:
        return Source(check(EnvSettings, defaults | env)).family()
    except Exception:  # the run will meet the same fault, and report it without Hydra's wrapping
        return "discrete"


def values_of(overrides: Iterable[str]) -> dict[str, Any]:
    """By dotted name, from rewritten overrides. A sweep gives its first value."""
    try:
        parsed = OverridesParser.create().parse_overrides(list(overrides))
    except HydraException as error:
        raise UserError(str(error)) from None
    return {one.key_or_group: _first(one) for one in parsed}


def _first(override: Override) -> Any:
    if override.is_interval_sweep():
        return cast(Any, override.value()).start
    value = next(override.sweep_iterator()) if override.is_sweep_override() else override.value()
    return value.text if isinstance(value, QuotedString) else value


def _folder(given: object, default: str) -> str:
    return str(Path(str(given or default)).expanduser())


def _tuned(algo: str, family: str) -> str:
    """Where a GPU preset has no file, it takes its learner's."""
    files = [f"{name}-{one}" for name in (algo, algo.removesuffix("_gpu")) for one in (family, KIN.get(family))]
    fallback = "images" if family in ("atari", "pixels") else "vectors"
    fallback = "none" if algo in OWN_NETWORK else fallback
    return next((name for name in files if (CONF / "tuned" / f"{name}.yaml").exists()), fallback)


def register_resolvers(overrides: list[str], values: Mapping[str, Any]) -> None:
    """An environment's spaces may depend on its arguments, so the family is found with those that were typed."""
    firsts = values_of(one for one in overrides if one.startswith("++env."))
    given: dict[str, Any] = {"env": {"kwargs": {}}}
    for name, value in {**firsts, **values}.items():
        assign(given, name, value)
    families: dict[str, str] = {}

    def family(env: object) -> str:
        name = str(env)
        return families.get(name) or families.setdefault(name, _family(given["env"] | {"name": name}))

    OmegaConf.register_new_resolver("deeprl.family", family, replace=True)
    OmegaConf.register_new_resolver("deeprl.folder", _folder, replace=True)
    OmegaConf.register_new_resolver("deeprl.tuned", _tuned, replace=True)


def plain(config: DictConfig, env: str | None) -> dict[str, Any]:
    """The composed settings as plain values. `env` is the choice that the defaults list saw."""
    values: dict[str, Any] = OmegaConf.to_container(config)  # type: ignore[assignment]
    if values["env"]["name"] == "${hydra:runtime.choices.env}":
        config.env.name = escaped(str(env))
    elif env not in (None, values["env"]["name"]) and _family({"name": str(env)}) != _family({"name": config.env.name}):
        raise UserError("In a config file, choose the environment under `defaults:` with `- override /env: NAME`.")
    return upgraded(cast(Any, OmegaConf.to_container(config, resolve=True)))  # it may be an older run's config.yaml


@contextlib.contextmanager
def _own_hydra() -> Iterator[None]:
    """The caller may be a Hydra application itself."""
    theirs = {
        kind: one for kind, one in Singleton._instances.items() if kind.__name__ in ("GlobalHydra", "VersionBase")
    }
    for kind in theirs:
        del Singleton._instances[kind]
    try:
        yield
    finally:
        GlobalHydra.instance().clear()
        Singleton._instances.update(theirs)


def compose(overrides: list[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """For the Python interface: from rewritten overrides, and then values by dotted name."""
    try:
        register_resolvers(overrides, values)
        with _own_hydra(), hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            config = hydra.compose("train", overrides, return_hydra_config=True)
    except HydraException as error:
        raise UserError(str(error)) from None
    env = config.hydra.runtime.choices.env
    composed = plain(OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"]), env)
    for name, value in values.items():
        assign(composed, name, value)
    return composed
