import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from motewise import runtimes
from motewise.errors import MotewiseError
from motewise.runtimes.cache import cached


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MOTEWISE_CACHE", str(tmp_path / "a cache"))
    return tmp_path / "a cache"


def test_the_unix_port_runs_what_was_cross_compiled():
    script = "import sys, motewise_core.features.fft as f; print(sys.implementation.version[:3], f.__file__[-4:])"
    environment = {"MICROPYPATH": str(runtimes.cross_compile())}
    printed = subprocess.check_output([runtimes.micropython_path(), "-c", script], env=environment, text=True)
    assert printed == "(1, 29, 0) .mpy\n"


def test_a_build_is_kept_until_a_source_changes(cache, tmp_path):
    sources = {"package/module.py": tmp_path / "module.py"}
    sources["package/module.py"].write_text("x = 1")
    first = runtimes.cross_compile("rv32imc", sources)
    assert first.is_relative_to(cache) and (first / "package/module.mpy").is_file()
    assert runtimes.cross_compile("rv32imc", sources) == first != runtimes.cross_compile("xtensawin", sources)
    sources["package/module.py"].write_text("x = 2")
    assert runtimes.cross_compile("rv32imc", sources) != first


def test_a_syntax_error_names_the_file(cache, tmp_path):
    (tmp_path / "bad.py").write_text("def")
    with pytest.raises(MotewiseError, match="mine/bad.py does not compile for rv32imc"):
        runtimes.cross_compile("rv32imc", {"mine/bad.py": tmp_path / "bad.py"})


def test_racing_callers_all_get_one_whole_entry(cache):
    everyone_filling = threading.Barrier(4)

    def fill(folder):
        (folder / "file").write_text("whole")
        everyone_filling.wait()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: (cached("entry", fill) / "file").read_text(), range(4))) == ["whole"] * 4
    assert os.listdir(cache) == ["entry"]


def test_a_failed_download_says_what_to_do_and_leaves_nothing(cache, monkeypatch):
    async def offline(*arguments, **options):
        raise RuntimeError("dns error")

    monkeypatch.setattr("rattler.solve", offline)
    with pytest.raises(MotewiseError, match="cannot fetch micropython 1.29.0.*dns error.*Connect to the internet"):
        runtimes.micropython_path()
    assert os.listdir(cache) == []


def test_an_unwritable_cache_is_named(cache):
    cache.write_text("a file")
    with pytest.raises(MotewiseError, match="Set MOTEWISE_CACHE"):
        runtimes.cross_compile()


def test_a_host_loop_follows_an_edit_to_a_kernel_in_another_file(tmp_path):
    (tmp_path / "loop.py").write_text(
        "from motewise.jit import compiled\nfrom kernel import kernel\n@compiled\ndef loop(): return kernel()"
    )
    for answer in ("1", "22"):
        (tmp_path / "kernel.py").write_text(f"import numba\n@numba.njit\ndef kernel(): return {answer}")
        command = [sys.executable, "-c", "import loop; print(loop.loop())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer
