"""Starts this folder's MicroPython scripts on the unix port, with the precompiled firmware."""

import os
import subprocess
from pathlib import Path

from motewise.runtimes import cross_compile, micropython_path


def start(script, folder, *arguments, heap="1m"):
    here = Path(__file__).parent
    command = [micropython_path(), "-X", f"heapsize={heap}", here / script, *map(str, arguments)]
    environment = os.environ | {"MICROPYPATH": f"{cross_compile()}:{here.parents[2]}:.frozen"}
    return subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
