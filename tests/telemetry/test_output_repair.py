from tests.harness.monitoring import Scrape
from tests.harness.otlp import Collector


async def test_a_repair_is_a_model_call_of_its_own_and_no_provider_retry(new_kernel, connect, model):
    async with Collector() as collector:
        kernel = await new_kernel(model=model, env=collector.env)
        model.script("Wrong", "{}")
        result = await (await connect(kernel)).session().send("Count", output_schema={"type": "object"})
        metrics = await Scrape.of(kernel)
        assert await kernel.stop() == 0
        spans = await collector.trace(result["run_id"])
    assert (metrics("model_call_seconds_count"), metrics("model_retries_total")) == (2, 0)
    assert [(span.name, span.failed, list(span.events)) for span in spans[:-1]] == [("chat scripted", False, [])] * 2
