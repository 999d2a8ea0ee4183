"""What the example scripts share: running caia as a user would, and timing it."""

import json
import os
import subprocess
import sys
import time


def command(*words):
    return [sys.executable, "-m", "caia_cli", *map(str, words)]


def caia(folder, *words):
    """Run a command in a folder and return its JSON."""
    done = subprocess.run(command(*words, "--json"), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def measured(words, folder):
    """A process's seconds and peak gigabytes. Linux only."""
    process = subprocess.Popen(words, cwd=folder, stdout=sys.stderr)
    seconds, (_, status, usage) = timed(os.wait4, process.pid, 0)
    if status:
        sys.exit(f"{words} failed")
    return seconds, usage.ru_maxrss * 1024 / 1e9
