"""A real scheduler and workers, each a process on the loopback interface."""

import json
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ipusim import UsageError, sweep
from ipusim._cli.main import main
from ipusim._sweep import cluster as _cluster
from tests.support.sweeps import (
    Dying,
    Held,
    counting,
    has_ended,
    holder,
    python,
    read_csv,
    special,
    wait_for,
    write_count,
)

distributed = pytest.importorskip("distributed")

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.processes = folder, []

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_worker(self, *more):
        options = [*more, "--no-nanny", "--nthreads", "1", "--local-directory", str(self.folder)]
        return self.start("worker", self.address, *options)

    def start(self, *arguments):
        command = ["-m", "dask", *arguments, *PRIVATE]
        self.processes.append(python(*command, cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.processes[-1]


@pytest.fixture
def dask(tmp_path):
    started = Dask(tmp_path / "cluster")
    try:
        started.start_scheduler()
        yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()


def test_every_row_arrives_though_a_worker_is_killed(dask, tmp_path):
    workers = {worker.pid: worker for worker in (dask.start_worker(), dask.start_worker())}
    count = write_count(tmp_path)
    made = [
        *counting(count, range(1, 5)),
        special("held", Held(tmp_path)),
        *counting(count, range(5, 9), defines={"PAUSE": [0, 1]}),
        *sweep.matmul([24, 10**9], 16, 32, dtypes="f16", plans=1, tiles=4),
        special("dying", Dying()),
    ]
    count.unlink()  # so the source can only have come with the tasks
    (tmp_path / "step.h").unlink()
    with distributed.Client(dask.address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)

    output = tmp_path / "cluster.csv"
    with ThreadPoolExecutor() as background:
        running = background.submit(sweep.run, made, scheduler=dask.address, output=output)
        try:
            child = holder(tmp_path)
            wait_for(lambda: read_csv(output))
            workers.pop(child.ppid()).kill()
            wait_for(lambda: has_ended(child), 20)
            assert not running.done()
        finally:
            (tmp_path / "go").touch()
        remote = running.result()

    local = sweep.run(made, output=tmp_path / "local.csv")
    assert remote.rows == local.rows
    assert [row.status for row in remote.rows] == ["ok"] * 15 + ["does not fit"] * 2 + ["crashed"]
    assert output.read_bytes() == (tmp_path / "local.csv").read_bytes()
    assert [worker.poll() for worker in workers.values()] == [None]


def test_clusters_that_cannot_do_the_work(dask, tmp_path, monkeypatch):
    made = [*counting(write_count(tmp_path), [1]), special("held", Held(tmp_path))]
    with pytest.raises(UsageError, match="no workers"):
        sweep.run(made, scheduler=dask.address, wait=1)

    dask.start_worker()
    with distributed.Client(dask.address, set_as_default=False) as client:
        with monkeypatch.context() as patch, pytest.raises(UsageError, match="install the same"):
            patch.setattr(_cluster, "sources_digest", lambda: "0.0.1")
            sweep.run(made[:1], scheduler=client, wait=120)
        assert sweep.run(made[:1], scheduler=client).rows[0].verified

    with ThreadPoolExecutor() as background:
        running = background.submit(sweep.run, made[1:], scheduler=dask.address, wait=2)
        try:
            holder(tmp_path)
        finally:
            dask.scheduler.kill()
        with pytest.raises(UsageError, match="lost the Dask scheduler"):
            running.result()


def test_a_scheduler_that_stops_answering_ends_the_sweep(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(_cluster, "_ANSWER_SECONDS", 3)
    quick = counting(write_count(tmp_path), [1])
    made = [*quick, special("held", Held(tmp_path))]
    dask.start_worker()
    sweep.run(quick, output=(output := tmp_path / "rows.csv"))
    with ThreadPoolExecutor() as background:
        running = background.submit(sweep.run, made, scheduler=dask.address, output=output, wait=99)
        try:
            holder(tmp_path)
            dask.scheduler.send_signal(signal.SIGSTOP)
            assert "has not answered for 3 s" in str(running.exception(timeout=60))
        finally:
            dask.scheduler.kill()
    assert read_csv(output)[0]["status"] == "ok"


def test_workers_that_are_paused_for_memory_end_the_sweep(dask, tmp_path):
    dask.start_worker("--memory-limit", "10MB")
    with distributed.Client(dask.address, set_as_default=False) as client:
        # A new worker runs for a moment before it sees how much memory it holds.
        wait_for(
            lambda: "paused" in (w["status"] for w in client.scheduler_info()["workers"].values())
        )
        with pytest.raises(UsageError, match="paused for 1 s"):
            sweep.run(counting(write_count(tmp_path), [1]), scheduler=client, wait=1)


def test_no_scheduler_and_no_dask(capsys, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # and never listens
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        command = ["sweep", "matmul", "--m", "8", "--wait", "0.3", "--scheduler"]
        assert main([*command, address]) == 2
        assert f"cannot reach a Dask scheduler at {address}" in capsys.readouterr().err
        assert main([*command, ""]) == 2
        assert "a scheduler is an address" in capsys.readouterr().err
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert main([*command, address]) == 2
        assert 'pip install ".[cluster]"' in capsys.readouterr().err
