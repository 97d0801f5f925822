"""Starts the kernel's command line with what a scenario or a profile needs beside it.

The kernel uses a vendor's SDK only at that vendor's own host, so BENCH_VENDOR_HOME moves both vendors to the mock.
With BENCH_PROFILE, the loop's thread is profiled from each SIGUSR1 to the next SIGUSR2, into that file.
"""

import atexit
import cProfile
import dataclasses
import os
import signal

from agentkernel_cli.main import main
from agentkernel_server.providers.config.profiles import BUILTINS

if __name__ == "__main__":
    if home := os.environ.get("BENCH_VENDOR_HOME"):
        for name in ("openai", "anthropic"):
            BUILTINS[name] = dataclasses.replace(BUILTINS[name], base_url=home)
    if path := os.environ.get("BENCH_PROFILE"):
        profile = cProfile.Profile()
        signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
        signal.signal(signal.SIGUSR2, lambda *_: profile.disable())
        atexit.register(profile.dump_stats, path)
    main()
