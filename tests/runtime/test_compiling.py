import importlib.util

import numba
import pytest

from deeprl.runtime.compiling import cached


@pytest.fixture(autouse=True)
def no_folder_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")


def test_a_loop_compiles_without_its_cache():
    assert cached()(lambda number: number + 1)(1) == 2


@pytest.mark.parametrize("name", ["networks.sparse.kernels", "tabular.rules", "alphago.features"])
def test_each_file_of_loops_imports(name):
    spec = importlib.util.find_spec(f"deeprl.{name}")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert any(map(numba.extending.is_jitted, vars(module).values()))
