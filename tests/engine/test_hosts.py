"""What differs between hosts and between users: JAX's settings, devices, and cgroups' limits."""

import os
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import proclimits
import pytest
import xarray as xr

import regretlab as rl
from regretlab._engine import execute
from regretlab._engine.tiles import worker_devices
from regretlab._engine.xla.player import choose_layout
from regretlab._store.dispatch import size_of
from regretlab._sweep.storing import make_plan
from regretlab._sweep.sweep import plan_study
from regretlab._util import host

REGIME = rl.IID(means=[0.3, 0.4, 0.5])
OPTIONS = {"rounds": 6, "seeds": 2, "checkpoints": [5, 6]}
CAREFUL = {
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_transfer_guard": "disallow_explicit",
    "jax_debug_nans": True,
    "jax_debug_infs": True,
    "jax_debug_key_reuse": True,
    "jax_check_tracer_leaks": True,
}


@contextmanager
def set_globally(settings):
    before = {name: jax.config.values[name] for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    try:
        yield
        assert {name: jax.config.values[name] for name in settings} == settings
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def careless(seen=None):
    """A new class, which must be traced, and which each of the careful settings would stop."""

    class Careless(rl.Forecaster):
        beta: float

        def init(self, experts):
            return jnp.zeros(experts)

        def weights(self, state):
            masked = jnp.where(state < 0, jnp.log(state - 9), state) + jnp.zeros((1, 3), int)
            return jax.nn.softmax(-self.beta * masked[0])

        def update(self, state, losses):
            if seen is not None and not isinstance(losses, jax.core.Tracer):
                seen.append(losses.tolist())
            return state + losses

    return Careless([0.5, 2.0])


@pytest.fixture(scope="module")
def usual():
    return rl.simulate(careless(), REGIME, **OPTIONS, record=["expert_loss"])


@pytest.mark.parametrize("way", [{}, {"backend": "xla", "summary": True}])
def test_careful_settings_change_nothing_and_are_kept(usual, way):
    with set_globally(CAREFUL):
        result = rl.simulate(careless(), REGIME, **OPTIONS, **way)
    mean = result.regret_mean if way else result.regret.mean("seed")
    np.testing.assert_allclose(mean, usual.regret.mean("seed"), rtol=1e-12)


def test_without_jit_a_users_update_sees_real_values_run_by_run(usual):
    seen = []
    with jax.disable_jit():
        result = rl.simulate(careless(seen), REGIME, **OPTIONS | {"checkpoints": [6]})
    assert result.attrs["backend"] == "eager"
    xr.testing.assert_allclose(result.regret, usual.regret.sel(t=[6]), rtol=1e-12)
    totals = np.reshape(seen, (2, 2, 5, 3)).sum(2)  # no update follows the last round
    np.testing.assert_array_equal(totals, usual.expert_loss.sel(t=5))


def test_replay_and_best_path_need_no_cpu_platform_and_no_lenient_settings(monkeypatch):
    def without_cpu(found):
        def devices(backend=None):
            if backend == "cpu":
                raise RuntimeError("Unknown backend cpu")
            return found(backend=backend)

        return devices

    for name in ("devices", "local_devices"):
        monkeypatch.setattr(jax, name, without_cpu(getattr(jax, name)))
    table = pd.DataFrame({"a": [0.0, 0, 1, 1], "b": [1.0, 1, 0, 0]})
    with set_globally(CAREFUL | {"jax_disable_jit": True}):
        assert rl.best_path(table.to_numpy(), 1).path.tolist() == [0, 0, 1, 1]
        result = rl.replay(table, losses=True, forecasters={"leader": rl.FollowTheLeader()})
    assert result.scores["mean loss"]["leader"] == 2.5 / 4


def test_the_default_device_is_used_unless_another_kind_is_asked_for(monkeypatch):
    second = SimpleNamespace(platform="gpu")
    monkeypatch.setattr(jax, "default_device", SimpleNamespace(value=second))
    assert execute.devices_of(None) == execute.devices_of("gpu") == [second]
    assert execute.devices_of("cpu") == jax.local_devices(backend="cpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend=None: [backend])
    jax.default_device.value = "cpu"
    assert execute.devices_of(None) == ["cpu"]


@pytest.mark.parametrize("way", [{"device": "cpu"}, {"client": 0}])
def test_planning_stays_off_a_gpu_that_will_not_run_the_study(way):
    class Stop(rl.Hedge):
        def init(self, experts):
            raise rl.InputError(f"planned on {jax.default_device.value}")

    with pytest.raises(rl.InputError, match="planned on cpu"):
        rl.simulate(Stop(), REGIME, rounds=5, **way)


@pytest.mark.parametrize("stats", [None, {}])
def test_a_device_that_does_not_state_its_memory_gets_a_layout(stats):
    (sweep,) = plan_study(rl.Hedge([0.5, 2.0]), REGIME, rounds=6).sweeps.values()
    device = mock.Mock(platform="gpu", memory_stats=lambda: stats)
    assert choose_layout(sweep.batches[0][0], [device]).tile == (2, 1)


# The limit is on the job, two levels above the process, as Slurm sets it.
JOB, TASK = "slurm/job_7", "slurm/job_7/step_0/task_0"
CGROUPS = {
    "v1": {
        "cgroup": f"4:memory:/{TASK}\n1:cpu:/{TASK}\n",
        "mountinfo": "1 0 0:1 / {0}/memory rw - cgroup cgroup rw,memory\n"
        "2 0 0:2 / {0}/cpu rw - cgroup cgroup rw,cpu\n",
        f"memory/{JOB}/memory.limit_in_bytes": "600000000",
        f"memory/{TASK}/memory.limit_in_bytes": "9223372036854771712",
        **{f"memory/{level}/memory.usage_in_bytes": "1000" for level in (JOB, TASK)},
        **{f"memory/{level}/memory.stat": "total_inactive_file 0" for level in (JOB, TASK)},
        f"cpu/{JOB}/cpu.cfs_quota_us": "50000",
        f"cpu/{TASK}/cpu.cfs_quota_us": "-1",
        **{f"cpu/{level}/cpu.cfs_period_us": "100000" for level in (JOB, TASK)},
    },
    "v2": {
        "cgroup": f"0::/{TASK}\n",
        "mountinfo": "1 0 0:1 / {0} rw - cgroup2 cgroup2 rw\n",
        f"{JOB}/memory.max": "600000000",
        f"{TASK}/memory.max": "max",
        **{f"{level}/memory.current": "1000" for level in (JOB, TASK)},
        **{f"{level}/memory.stat": "inactive_file 0" for level in (JOB, TASK)},
        f"{JOB}/cpu.max": "50000 100000",
        f"{TASK}/cpu.max": "max 100000",
    },
}


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="cgroups are Linux's")
@pytest.mark.parametrize("version", CGROUPS)
def test_a_jobs_limits_bound_the_memory_and_the_threads(version, tmp_path, monkeypatch, request):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(tmp_path))
    monkeypatch.setattr(proclimits._cgroup, "_PROC_SELF_CGROUP", tmp_path / "cgroup")
    monkeypatch.setattr(proclimits._cgroup, "_PROC_SELF_MOUNTINFO", tmp_path / "mountinfo")
    for clear in (proclimits.clear_cache, host._limits.cache_clear):
        clear()
        request.addfinalizer(clear)
    assert len(worker_devices(execute.devices_of("cpu"))) == 1
    with pytest.raises(rl.InputError, match="can spare 420 MB"):
        rl.simulate(rl.Hedge(), REGIME, rounds=100, seeds=10**6)
    (program,) = make_plan(plan_study(rl.Hedge(), REGIME, rounds=100)).programs.values()
    capacity = execute.Capacity.of(execute.devices_of("cpu"))._replace(threads=64)
    assert 0 < size_of(program, capacity).most * program.run_bytes <= 20e6


def test_no_wait_for_a_run_is_without_a_timeout(monkeypatch, tmp_path):
    """On Windows, Ctrl-C could not end one."""
    waits, wait = [], threading.Event.wait

    def timed_wait(self, timeout=None):
        caller = sys._getframe(1).f_globals["__name__"]
        if caller.startswith("concurrent.futures"):
            waits.append(timeout)
        return wait(self, timeout)

    monkeypatch.setattr(threading.Event, "wait", timed_wait)
    for out in (None, tmp_path):
        rl.simulate(rl.Hedge(), REGIME, rounds=200_000, seeds=4, out=out)
    assert waits
    assert all(timeout is not None and timeout <= 1 for timeout in waits)
