import os
import subprocess
import sys
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from motewise._common.parallel import in_subprocess, one_blas_thread
from motewise.errors import MotewiseError
from motewise.site import load_site


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1}, raising=False)


def test_arrays_larger_than_a_pipe_go_there_and_back():
    numbers = np.arange(300_000)
    with in_subprocess(np.negative, numbers) as result:
        assert np.array_equal(result(), -numbers)


def test_the_work_is_in_another_process_unless_there_is_one_core(monkeypatch):
    with in_subprocess(os.getpid) as result:
        assert result() != os.getpid()
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    with in_subprocess(os.getpid) as result:
        assert result() == os.getpid()


def test_its_error_is_raised_in_the_caller(tmp_path):
    with in_subprocess(load_site, tmp_path / "none.toml") as result, pytest.raises(MotewiseError, match="none.toml"):
        result()


def test_a_worker_that_dies_is_a_message():
    with in_subprocess(os._exit, 1) as result, pytest.raises(MotewiseError, match="worker process"):
        result()


def test_an_error_in_the_caller_does_not_wait_for_the_work():
    with pytest.raises(KeyError), in_subprocess(time.sleep, 100_000):
        raise KeyError


def test_a_script_with_no_main_guard_runs_once_and_no_file_in_the_working_folder_is_imported(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/signal.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "script.py").write_text(
        "import os\n"
        "os.sched_getaffinity = lambda pid: {0, 1}\n"
        "from motewise._common.parallel import in_subprocess\n"
        "print('started', flush=True)\n"
        "with in_subprocess(lambda: os.getpid()) as result:\n"
        "    print(result() != os.getpid())\n"
    )
    done = subprocess.run([sys.executable, "../script.py"], cwd=tmp_path / "data", capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("started\nTrue\n", "")


def test_blas_has_one_thread_until_the_last_user_leaves():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2):
        before = threads()
        with one_blas_thread:
            assert one_blas_thread(threads)() <= {1}
            assert threads() <= {1}
        assert threads() == before
