"""Runs the kernel's command line, with optional patches for a scenario or for profiling.

The kernel uses a vendor's SDK only at that vendor's own host, so BENCH_VENDOR_URL moves both vendors to the mock.
With BENCH_RECORDS=off, steps get no record, which the kernel itself never allows.
With BENCH_DATA_LIMIT_MIB, the process has that RLIMIT_DATA.
With BENCH_PROFILE, the loop's thread is profiled from each SIGUSR1 to the next SIGUSR2, into that file.
"""

import atexit
import cProfile
import dataclasses
import os
import resource
import signal

from agentkernel_cli.main import main
from agentkernel_server.core.steps import attempts
from agentkernel_server.providers import client
from agentkernel_server.providers.config.profiles import BUILTINS

if __name__ == "__main__":
    if url := os.environ.get("BENCH_VENDOR_URL"):
        for name in ("openai", "anthropic"):
            BUILTINS[name] = dataclasses.replace(BUILTINS[name], base_url=url)
    if os.environ.get("BENCH_RECORDS") == "off":
        vars(attempts)["open_step"] = lambda *_: None
        vars(client)["body_checksum"] = lambda _: ""
    if mebibytes := os.environ.get("BENCH_DATA_LIMIT_MIB"):
        resource.setrlimit(resource.RLIMIT_DATA, (int(mebibytes) << 20,) * 2)
    if path := os.environ.get("BENCH_PROFILE"):
        profile = cProfile.Profile()
        signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
        signal.signal(signal.SIGUSR2, lambda *_: profile.disable())
        atexit.register(profile.dump_stats, path)
    main()
