import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import distributed
import pytest

from scratchnet import Tensor, dispatch, ops, reference_mode, use
from scratchnet.study import workers
from tests.study import toy


def script(*arguments, **environment):
    """As users run it: the pipeline's class then lives in `__main__`, which no worker can import."""
    command = [sys.executable, toy.__file__, "--data", "data", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def results(folder):
    """All but the time that it took."""
    metrics = json.loads(Path(folder, "metrics.json").read_bytes())
    assert metrics.pop("training_time")["folds"].keys() == metrics["fold_accuracy"].keys()
    return Path(folder, "predictions.csv").read_bytes(), json.dumps(metrics)


@pytest.mark.parametrize("fold", ["all", "1"], ids=["folds", "candidates"])
def test_local_processes_give_the_serial_results(bench, fold):
    assert bench.run(f"--data data --fold {fold} --out serial") == 0
    assert bench.run(f"--data data --fold {fold} --jobs 2 --out spread") == 0
    assert results("spread") == results("serial")


def test_a_dead_process_gets_one_line(bench):
    ended = script("--fold", "all", "--jobs", "2", DOOMED="1")
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "a process died" in ended.stderr


@contextlib.contextmanager
def dask(*arguments, folder, **environment):
    command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def address_in(file):
    for _ in range(1200):
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_text())["address"]
        time.sleep(0.1)
    raise TimeoutError("the scheduler did not start")


def test_a_cluster_gives_the_serial_results_though_a_worker_dies(
    bench, tmp_path_factory, monkeypatch, capsys
):
    elsewhere = tmp_path_factory.mktemp("workers")  # from there, the relative paths lead nowhere
    with dask("scheduler", "--port", "0", "--scheduler-file", "s.json", folder=elsewhere):
        address = address_in(elsewhere / "s.json")
        with distributed.Client(address, set_as_default=False) as client:
            monkeypatch.setattr(workers, "PATIENCE", 2)
            assert bench.run(f"--data data --cluster {address}") == 2
            assert "has no worker" in capsys.readouterr().err

            worker = "worker", address, "--no-nanny", "--nthreads", "2"
            with dask(*worker, folder=elsewhere), dask(*worker, folder=elsewhere, DOOMED="1") as doomed:
                client.wait_for_workers(2, timeout=120)
                ended = script("--fold", "all", "--cluster", address, "--out", "spread")
                assert (ended.returncode, doomed.wait(10)) == (0, 1), ended.stderr
                with workers.open_workers(cluster=address) as spread:
                    check_that_the_mode_travels(spread)
    assert bench.run("--data data --fold all --out serial") == 0
    assert results("spread") == results("serial")
    assert not (elsewhere / "spread").exists()


def test_an_unreachable_cluster_is_refused_before_the_data_is_read(bench, capsys, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "nonsense://"):
            assert bench.run(f"--data absent --cluster {address}") == 2
            assert f"--cluster {address}: no Dask scheduler" in capsys.readouterr().err


def check_that_the_mode_travels(spread):
    """Each job has the mode in which it was given out, and leaves none behind in its worker."""

    def what_a_job_sees(x):
        return dispatch.mode.get().reference, ops.relu(Tensor(x)).item(), os.getpid()

    with reference_mode(), use(ops.relu, lambda x: 10 * ops.relu(x)):
        inside = list(spread(what_a_job_sees, [1.0, 2.0]))
    outside = list(spread(what_a_job_sees, [1.0, 2.0]))
    assert [seen[:2] for seen in inside + outside] == [(True, 10), (True, 20), (False, 1), (False, 2)]
    assert os.getpid() not in [seen[2] for seen in inside]


def test_reference_mode_and_use_reach_local_processes():
    with workers.open_workers(jobs=2) as spread:
        check_that_the_mode_travels(spread)
