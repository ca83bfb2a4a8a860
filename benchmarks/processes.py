"""The time and memory of a whole process."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a small process stands in between.
_WATCH = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def run(*command, **environment):
    start, call = time.perf_counter(), [sys.executable, "-c", _WATCH, *map(str, command)]
    done = subprocess.run(call, env=os.environ | environment, check=True, stdout=subprocess.PIPE)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - start, int(done.stdout) * unit / 1e9)
