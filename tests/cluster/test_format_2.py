import shutil
from functools import partial

from tests.fixtures.make_format_2 import SECRET, environment
from tests.harness import agentkernel
from tests.harness.cluster import Cluster
from tests.store.test_format_2 import FLAGS, FORMAT_2, check_format_2_goes_on, clock_of_format_2
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.wall_clock import shift_wall_clock


async def test_the_second_format_goes_on_after_a_migration_to_postgres(services, connect, model, tmp_path):
    clock = clock_of_format_2()
    options = {"env": environment(model), "node": ForkedKernel, "fault": partial(shift_wall_clock, clock)}
    cluster = Cluster(tmp_path, services, *FLAGS, **options)
    source = shutil.copytree(FORMAT_2, tmp_path / "single")
    done = await agentkernel("migrate", "--data-dir", source, *cluster.where, env=SECRET)
    assert (done.returncode, done.stderr) == (0, "")
    for node in cluster.nodes:
        node.data_dir.mkdir(parents=True, mode=0o700)
        shutil.copy(source / "config.toml", node.data_dir)

    try:
        await check_format_2_goes_on(await cluster.start(), connect, model, clock)
    finally:
        await cluster.kill()
    cluster.check_log()
