"""The pool of a sweep's workers, on a stand-in for Ray whose GPUs hold jobs of a total size of 4."""

from types import SimpleNamespace

import pytest
import ray

from hero_flwr.engine.common.failures import OUT_OF_GPU_MEMORY
from hero_flwr.sweeps import ray_pool
from hero_flwr.sweeps.schedule import Schedule, Watcher


class Job(SimpleNamespace):
    __hash__, __eq__ = object.__hash__, object.__eq__
    tuning, is_trial, rounds, folder, title = None, False, 1, "job", "a job"


class Cluster:
    """Calls end in the order in which they began, except that those which do not fit end at once."""

    exceptions = ray.exceptions

    def __init__(self):
        self.running, self.started = [], []

    def remote(self, **_):
        return lambda _: SimpleNamespace(options=lambda gpu: SimpleNamespace(remote=lambda *_: self.worker(gpu)))

    def worker(self, gpu):
        ready = SimpleNamespace(remote=lambda: Job(answer=gpu))
        return SimpleNamespace(ready=ready, work=SimpleNamespace(remote=lambda job: self.work(gpu, job)))

    def work(self, gpu, job):
        beside = [call.size for call in self.running if call.gpu == gpu]
        if sum(beside) + job.size > 4:
            return Job(answer=f"Stopped in round 1: {OUT_OF_GPU_MEMORY}")
        self.started.append((gpu, len(beside) + 1))
        self.running.append(Job(answer=None, gpu=gpu, size=job.size))
        return self.running[-1]

    def wait(self, calls, timeout):
        return [call for call in calls if call.answer] or [self.running.pop(0)], []

    def get(self, call):
        return call.answer

    def kill(self, worker):
        pass


@pytest.fixture
def play(monkeypatch, tmp_path):
    def sweep(sizes, gpus):
        cluster, jobs = Cluster(), [Job(size=size) for size in sizes]
        monkeypatch.setattr(ray_pool, "ray", cluster)
        monkeypatch.setattr(Schedule, "order", lambda self, job: job)
        manifest = SimpleNamespace(update=lambda job: None, save=lambda: None)
        pool = ray_pool._Pool(Schedule(jobs, tmp_path, manifest, True, Watcher()), [{"gpu": gpu} for gpu in gpus], {})
        pool.start()
        for _ in range(1000):
            if not pool.is_busy:
                return [job.status for job in jobs], cluster.started
            pool.step()
        pytest.fail("the sweep does not end")

    return sweep


def test_small_jobs_share_a_gpu_and_few_jobs_get_one_each(play):
    assert play([1] * 6, "aaaa") == (["done"] * 6, [("a", count) for count in (1, 2, 3, 4, 4, 4)])
    assert play([1, 1], "aabb")[1] == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("gpus", ["aaaa", "abababab", "a"])
def test_only_a_job_that_fits_no_gpu_fails(play, gpus):
    sizes = [3, 3, 1, 5, 4, 2, 2, 4, 1]
    assert play(sizes, gpus)[0] == ["failed" if size > 4 else "done" for size in sizes]


def test_the_workers_come_back_after_a_large_job(play):
    assert play([1, 4] + [1] * 12, "aaaa")[1][-1] == ("a", 4)
