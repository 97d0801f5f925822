"""Starts processes quickly, by forking a server process that has already done the imports."""

import atexit
import contextlib
import gc
import multiprocessing
import os
import sys

FORKS = multiprocessing.get_context("forkserver")
# pytest is preloaded because each new process repeats the imports of the main script.
FORKS.set_forkserver_preload(
    [
        *("tests.system.durability.wrapper", "tests.system.durability.backend", "pytest", "uvloop"),
        *(
            f"agentkernel_cli.{name}"
            for name in ("main", "admin.backup", "admin.sessions", "admin.tokens", "clients.run")
        ),
    ]
)


class Forked:
    """The part of the interface of `subprocess.Popen` that the harness uses."""

    def __init__(self, target, *arguments):
        self._process = FORKS.Process(target=target, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=60):
        self._process.join(timeout)
        assert self.poll() is not None, "The process did not end."
        return self.poll()

    def send_signal(self, number):
        # The fork server reaps a process shortly before reporting the exit.
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


def run_in(program, environment, cwd, stdin_path, stdout, stderr_path):
    """Runs `program` in a forked process, with this environment and these streams. `stdout` is a path or a pipe."""
    gc.freeze()
    os.dup2(os.open(stdin_path, os.O_RDONLY), 0)
    os.dup2(stdout.fileno() if hasattr(stdout, "fileno") else os.open(stdout, os.O_WRONLY), 1)
    os.dup2(os.open(stderr_path, os.O_WRONLY | os.O_APPEND), 2)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    try:
        program()
    finally:
        atexit._run_exitfuncs()


def command_line(arguments):
    """Does the same as `python -m agentkernel_cli`."""
    from agentkernel_cli.main import main

    sys.argv = ["agentkernel", *map(str, arguments)]
    main()
