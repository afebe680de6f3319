"""What a function or class of the user's consists of, with all of their own code that it reaches."""

import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

LIBRARIES = ("deeprl", "torch", "gymnasium", "ale_py", "builtins")
INSTALLED = ("site-packages", "dist-packages")


def package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name or type(thing).__module__).partition(".")[0]


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(is_constant, value))
    return isinstance(value, int | float | str | bytes | range | None) or value is Ellipsis


class Scan:
    """A module in a file counts by its source, comments aside. A script or notebook also holds the calls that start
    the runs, so there only the functions that are reached count, by their bytecode."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.pieces: set[str] = set()
        self.outside: set[str] = set()  # the other packages that it uses, and the types of its mutable globals
        self.names: set[str] = set()  # every global and attribute that it spells
        self.variables: list[tuple[Mapping[str, Any], str]] = []  # the globals and class attributes that it reads
        self.seen: dict[int, Any] = {}
        self.constants: set[tuple[str, str]] = set()
        self.assigned: set[str] = set()  # globals that it changes: state, and no part of the code
        roots = list(roots)
        self.own = {package_of(getattr(root, "func", root)) for root in roots} - {*LIBRARIES, *sys.stdlib_module_names}
        self.waiting = [(root, "") for root in roots]  # a large package is deeper than Python's stack
        while self.waiting:
            self._inspect(*self.waiting.pop())
        self.pieces |= {f"{name}={value}" for name, value in self.constants if name not in self.assigned}

    @property
    def digest(self) -> str | None:
        """None if there is no code of the user's."""
        return hashlib.sha256("\0".join(sorted(self.pieces)).encode()).hexdigest()[:8] if self.pieces else None

    def _is_own(self, thing: Any) -> bool:
        package = package_of(thing)
        file = getattr(sys.modules.get(package), "__file__", None)
        is_library = package in LIBRARIES or package in sys.stdlib_module_names
        return package in self.own or (not is_library and bool(file) and not any(one in str(file) for one in INSTALLED))

    def _visit(self, thing: Any, name: str = "") -> None:
        self.waiting.append((thing, name))

    def _inspect(self, thing: Any, name: str) -> None:
        if is_constant(thing):
            self._note_constant(name, thing)
        elif self.seen.get(id(thing)) is not thing:
            self.seen[id(thing)] = thing
            if isinstance(thing, functools.partial):
                for key, part in [("", thing.func), *enumerate(thing.args), *thing.keywords.items()]:
                    self._visit(part, str(key) if self._is_own(thing.func) else "")
            elif inner := [
                one for one in ("__wrapped__", "__func__", "fget") if inspect.getattr_static(thing, one, None)
            ]:
                self._visit(getattr(thing, inner[0]))
            elif not self._is_own(thing):
                is_code = callable(thing) or isinstance(thing, ModuleType) or package_of(thing) != "builtins"
                self.outside.add(package_of(thing) if is_code else f"a global {type(thing).__name__}")
            else:
                self._visit_own(thing)

    def _note_constant(self, name: str, value: Any) -> None:
        if name:
            self.constants.add((name, repr(sorted(map(repr, value)) if isinstance(value, frozenset) else value)))

    def _visit_own(self, thing: Any) -> None:
        module = thing if isinstance(thing, ModuleType) else sys.modules.get(thing.__module__)
        source = _source(module) if module and module.__name__ != "__main__" else None
        self.pieces.add(source or getattr(thing, "__qualname__", ""))
        if isinstance(thing, FunctionType):
            self._visit_code(thing.__code__, thing.__globals__, by_bytecode=source is None)
            for name, cell in zip(thing.__code__.co_freevars, thing.__closure__ or (), strict=True):
                with contextlib.suppress(ValueError):  # not assigned yet
                    self._visit(cell.cell_contents, name)
                    if not callable(cell.cell_contents):
                        self.outside.add("a variable of an enclosing function")
            for name, parameter in inspect.signature(thing).parameters.items():
                self._visit(parameter.default, name)
        elif isinstance(thing, type | ModuleType):
            for base in getattr(thing, "__bases__", ()):
                self._visit(base)
            for name, member in vars(thing).items():
                is_written = callable(member) and not (dataclasses.is_dataclass(thing) and name != "__post_init__")
                if not name.startswith(("__", "_abc_")) or is_written:
                    self.variables.append((vars(thing), name))
                    self._visit(member, "" if source else name)
        else:
            self._visit(type(thing))
            self.outside.add(f"a global {type(thing).__name__}")

    def _visit_code(self, code: CodeType, scope: Mapping[str, Any], by_bytecode: bool) -> None:
        self.names.update(code.co_names)
        if by_bytecode:
            self.pieces.add(f"{code.co_qualname} {code.co_code.hex()} {code.co_names}")
        for place, constant in enumerate(code.co_consts):
            if isinstance(constant, CodeType):
                self._visit_code(constant, scope, by_bytecode)
            elif by_bytecode:
                self._note_constant(f"{code.co_qualname} {place}", constant)
        for instruction in dis.get_instructions(code):
            name = instruction.argval
            if instruction.opname in ("LOAD_GLOBAL", "STORE_GLOBAL") and name in scope:
                self.variables.append((scope, name))
                self._visit(scope[name], name)
                self.assigned |= {name} if instruction.opname == "STORE_GLOBAL" else set()
            elif instruction.opname == "IMPORT_NAME":
                self.outside.add(name.partition(".")[0])


@functools.cache
def _source(module: ModuleType) -> str | None:
    """As it was when first asked for: Python goes on running what it imported, whatever is saved later."""
    try:
        return ast.unparse(ast.parse(Path(getattr(module, "__file__", None) or "").read_bytes()))
    except (OSError, SyntaxError, ValueError):  # it has no file, is compiled, or is being edited
        return None
