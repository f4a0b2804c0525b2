import gc
import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Most of the suite's time is compilation. Workers and subprocesses share what is compiled.
# The cores are busy already, so one thread compiles.
os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)  # it would take the place of our cache
for name, value in {
    "MPLBACKEND": "Agg",
    "REGRETLAB_CACHE": ROOT / ".jax_cache" / "regretlab",
    "JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS": 0,
    "XLA_FLAGS": "--xla_cpu_parallel_codegen_split_count=1",
    "OPENBLAS_NUM_THREADS": 1,
}.items():
    os.environ.setdefault(name, str(value))
gc.set_threshold(50_000, 20, 100)  # tracing makes many objects that live long


def pytest_addoption(parser):
    parser.addoption("--backend", choices=["auto", "xla"], default="auto", help='what "auto" means')


def pytest_sessionfinish():
    gc.freeze()  # or a worker collects for so long that xdist interrupts it


def pytest_runtest_setup(item):
    if item.get_closest_marker("own_choice") and item.config.getoption("--backend") == "xla":
        pytest.skip("it needs the back end that auto would choose")


@pytest.fixture(autouse=True, scope="session")
def _backend(request):
    """With `--backend xla`, whatever leaves the choice to us in this process runs on XLA."""
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("--backend") == "xla":
            patch.setattr("regretlab._engine.native.player.MOST_WASTE", -1)
        yield


@pytest.fixture(scope="session")
def golden():
    return json.loads((ROOT / "tests" / "golden.json").read_text())


@pytest.fixture(scope="session")
def electric_folder():
    """The folder REGRETLAB_TEST_DATA, of data that may not be redistributed here.

    A relative path starts at the checkout. It must hold:
    electric_experts.csv: weekly French electricity load `y`, from the R package opera, and the
        forecasts `gam`, `ar` and `gbm` of its vignette.
    opera_electric.json: opera 1.2.2's weights, predictions and oracles on that table.
    """
    files = ["electric_experts.csv", "opera_electric.json"]
    if not (given := os.environ.get("REGRETLAB_TEST_DATA")):
        pytest.skip(f"set REGRETLAB_TEST_DATA to a folder that holds {' and '.join(files)}")
    folder = ROOT / Path(given).expanduser()
    if missing := [name for name in files if not (folder / name).is_file()]:
        pytest.fail(f"REGRETLAB_TEST_DATA is {folder}, which lacks {' and '.join(missing)}")
    return folder


@pytest.fixture(scope="session")
def opera(electric_folder):
    return json.loads((electric_folder / "opera_electric.json").read_text())
