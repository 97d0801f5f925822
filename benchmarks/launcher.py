"""Starts the kernel's command line with what a scenario or a profile needs beside it.

The kernel uses a vendor's SDK only at that vendor's own host, so BENCH_VENDOR_HOME moves both vendors to the mock.
With BENCH_CPROFILE, SIGUSR1 starts a profile of the loop's thread, which is written there at exit.
"""

import atexit
import cProfile
import dataclasses
import os
import signal

from agentkernel_cli.main import main
from agentkernel_server.providers.profiles import BUILTINS

if __name__ == "__main__":
    if home := os.environ.get("BENCH_VENDOR_HOME"):
        for name in ("openai", "anthropic"):
            BUILTINS[name] = dataclasses.replace(BUILTINS[name], base_url=home)
    if path := os.environ.get("BENCH_CPROFILE"):
        profile = cProfile.Profile()
        signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
        atexit.register(profile.dump_stats, path)
    main()
