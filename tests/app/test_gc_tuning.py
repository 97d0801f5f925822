import subprocess
import sys

PROGRAM = """
import gc, weakref
from agentkernel_server.app import gc_tuning

class Cycle:
    def __init__(self):
        self.itself = self

gc_tuning._MAX_SURVIVORS = gc_tuning._MIN_SECONDS_BETWEEN_THAWS = -1
gc_tuning.pace_collections()
cycle = Cycle()
alive = weakref.ref(cycle)
gc.collect()
del cycle
gc.collect()
print(alive() is not None)
ballast = [str(number) for number in range(1_000_000)]
gc.collect()
print(alive() is not None)
"""


def test_a_frozen_cycle_is_left_alone_until_memory_has_doubled():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split() == ["True", "False"]
