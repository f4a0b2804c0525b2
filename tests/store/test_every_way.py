"""One study in one process, killed and resumed, in shards, and on Dask with a worker killed."""

import importlib.util
import inspect
import os
import pickle
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import jax
import numpy as np
import pytest
from store import common
from store.common import BETAS, FORECASTERS, assert_same, module_from, run, simulate, study
from store.summaries import summarised

import regretlab as rl
from regretlab._store.reading import status
from regretlab._store.workers import Cluster, _pickle_with_modules
from regretlab._sweep.storing import make_plan, run_study

pytestmark = pytest.mark.slow

MINE = "import jax, jax.numpy as jnp, regretlab as rl\n" + inspect.getsource(common.Mine)
HANGS_WHILE_WRITING = MINE + textwrap.dedent("""
    import os, sys
    from regretlab._store import dispatch
    from store import common

    def sync(file, count=iter(range(5))):
        if next(count, None) is None:
            print("hanging", flush=True)
            sys.stdin.read()

    os.fsync, dispatch._MOST_RESULT_BYTES = sync, common.CHUNK_BYTES
    assert jax.device_count("cpu") == 2
    common.simulate(common.FORECASTERS | {"mine": Mine(common.BETAS)}, out=sys.argv[1])
""")


@pytest.mark.own_choice
def test_killed_and_resumed(tmp_path, plain):
    """The killed process has two devices, and its own class of the same code in `__main__`."""
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
    }
    command = [sys.executable, "-c", HANGS_WHILE_WRITING, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "hanging\n"
            assert status(tmp_path).running
            with pytest.raises(rl.InputError, match="another process is writing"):
                simulate(out=tmp_path)
        finally:
            process.kill()
    stopped = status(tmp_path)
    assert not stopped.running
    tree, computed = run(study(), tmp_path)
    assert 0 < 192 * (1 - computed) == pytest.approx(sum(c.done for c in stopped.labels.values()))
    assert_same(tree, plain)


def test_in_three_shards(tmp_path, plain):
    for shard in (3, 1, 2):
        run(study(), tmp_path, shard=(shard, 3))
    tree, computed = run(study(), tmp_path)
    assert computed == 0
    assert_same(tree, plain)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    loopback = "127.0.0.1:0"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": loopback},
        local_directory=tmp_path_factory.mktemp("dask"),
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with cluster.get_client() as client:
        yield client


@pytest.mark.own_choice
def test_on_dask_with_a_worker_killed(tmp_path, plain, client, monkeypatch):
    """The user's forecaster is in a module that the workers cannot import."""
    (tmp_path / "only_here.py").write_text(MINE)
    spec = importlib.util.spec_from_file_location("only_here", tmp_path / "only_here.py")
    monkeypatch.setitem(sys.modules, "only_here", module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    pids, killed = client.run(os.getpid), []

    def kill_midway(done, total):
        if 4 * done > total and not killed:
            tasks = client.processing()
            killed.append(max(pids, key=lambda worker: len(tasks[worker])))
            os.kill(pids[killed[0]], signal.SIGKILL)

    planned = study(FORECASTERS | {"mine": module.Mine(BETAS)})
    tree = run_study(planned, tmp_path / "out", client=client, on_progress=kill_midway)
    assert killed[0] not in client.nthreads()
    assert_same(tree, plain)


@pytest.mark.own_choice
def test_a_notebooks_class_is_summarised_on_a_scheduler_by_address(plain, cluster):
    mine = module_from(MINE)["Mine"](BETAS)
    result = simulate(mine, summary=True, client=cluster.scheduler_address)
    assert_same(result, summarised(plain["mine"].to_dataset(), halved=True))


def test_a_worker_refuses_to_run_other_code_than_the_callers(tmp_path, client):
    source = MINE.replace("state + losses", "state + losses * __import__('os').getpid()")
    with pytest.raises(rl.InputError, match="would run other code"):
        simulate(module_from(source)["Mine"](BETAS), client=client, out=tmp_path)
    assert not common.chunk_files(tmp_path)


def test_workers_without_a_gpu_do_not_fall_back(client):
    if client.submit(lambda: __import__("jax").default_backend()).result() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(rl.InputError, match="device is 'gpu'"):
        simulate(FORECASTERS["hedge"], client=client, device="gpu")


def test_a_table_goes_to_the_workers_once_however_many_panels_read_it():
    table = np.random.default_rng(0).random((20_000, 3))
    programs = make_plan(study(regime=rl.LossTable(table), rounds=[10, 20, 30])).programs
    payload = _pickle_with_modules(programs)
    assert len(payload) < 1.5 * table.nbytes
    for key, program in pickle.loads(payload).items():
        sent, received = (jax.tree.leaves(p.batches[0].game) for p in (programs[key], program))
        np.testing.assert_equal(received, sent)


def test_a_package_installed_outside_site_packages_is_sent_by_name(tmp_path, monkeypatch):
    """As `pip --target` and environment modules install them. Its neighbour is the user's own."""
    record = tmp_path / "library-1.dist-info" / "RECORD"
    record.parent.mkdir()
    record.write_text("targeted.py,,\nlibrary-1.dist-info/RECORD,,\n")
    monkeypatch.syspath_prepend(tmp_path)
    functions = []
    for name in ("targeted", "targeted_by_me"):
        (tmp_path / f"{name}.py").write_text(f"def f(): return 'the code of {name}.'")
        functions.append(importlib.import_module(name).f)
    payload = _pickle_with_modules(functions)
    assert b"the code of targeted_by_me." in payload
    assert b"the code of targeted." not in payload


def test_a_study_is_planned_by_the_smallest_workers_own_limit(client):
    def limit(dask_scheduler, size):
        worker = next(iter(dask_scheduler.workers.values()))
        before, worker.memory_limit = worker.memory_limit, size
        return before

    programs = make_plan(study()).programs
    client.wait_for_workers(2)
    before = client.run_on_scheduler(limit, size=10**9)
    try:
        assert Cluster(programs, client, None).capacity.memory == 10**9
        client.run_on_scheduler(limit, size=10**8)
        with pytest.raises(rl.InputError, match="a Dask worker's limit is 100 MB"):
            simulate(client=client)
    finally:
        client.run_on_scheduler(limit, size=before)
