"""Run a command under caps on time and memory, and print how it went as JSON.

    python capped.py SECONDS GIB COMMAND...

This is a process of its own because Linux starts a child's peak memory from its parent's.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time


def main() -> None:
    seconds, gib, *command = sys.argv[1:]
    resource.setrlimit(resource.RLIMIT_DATA, (int(float(gib) * 2**30),) * 2)
    start = time.perf_counter()
    child = subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
    )
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(timeout=float(seconds))
    finally:
        status = child.returncode
        if status is None:
            os.killpg(child.pid, signal.SIGKILL)
    stdout, stderr = child.communicate()
    outcome = {
        "status": status,
        "seconds": time.perf_counter() - start,
        "peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,
        "stdout": stdout,
        "stderr": stderr,
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main()
