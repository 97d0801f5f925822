"""The measurements in docs/context.md come from this test. Run it with `-s` to print them."""

import pytest

pytestmark = [pytest.mark.real_model, pytest.mark.long]

TURNS = {
    "English": [
        "Name one colour.",
        "The harbour was quiet that morning, and the fishing boats had not yet returned. Was it loud?",
        "List two rivers in Europe, and say which countries they flow through.",
        "Internationalisation and accessibility requirements notwithstanding, summarise our conversation briefly.",
    ],
    "Chinese": [
        "你好，请用一句话介绍你自己。",
        "今天天气很好，我们打算下午去公园散步，然后在附近的餐厅吃晚饭。你觉得这个计划怎么样？",
        "请列出中国的三个城市，并说明它们各自的特点。",
        "数据库事务必须满足原子性、一致性、隔离性和持久性。请简单解释第一个。",
    ],
    "code and numbers": [
        "What is 2 + 2?",
        "def total(rows):\n    return sum(row['price'] * row['count'] for row in rows if row['count'] > 0)\n"
        "Explain it.",
        '{"id": 918273, "created_at": "2026-05-18T08:30:00Z", "tags": ["a-1", "b_2"], "price": 1299.95} Is it JSON?',
        "Sort these: 48213, 7, 1093.5, 220, 65536, 3.14159",
    ],
    "with a tool": ["What time is it?", "What time is it now?", "Get the current time again."],
}


@pytest.mark.parametrize("kind", TURNS)
async def test_the_estimate_is_within_15_percent_of_the_next_calls_input(client, llama_cpp, kind):
    session = client.session()
    await session.call("provider.update", **llama_cpp.provider("openai") | {"max_tokens": 40})
    if kind == "with a tool":
        await session.register("get_time", description="Get the current time")
    errors = []
    for text in TURNS[kind]:
        await session.insert("user", text)
        estimate = (await session.call("session.get"))["estimated_tokens"]
        run_id = (await session.call("session.retry", wait=False))["run_id"]
        while True:
            event = await client.next_frame(lambda frame, run_id=run_id: frame.get("run_id") == run_id)
            if event["event_type"] == "tool.call.request":
                await session.call("tool.execute.result", call_id=event["payload"]["call_id"], result="08:30")
            elif event["event_type"] == "model.step" and event["payload"]["step"] == 1:
                errors.append(estimate / event["payload"]["usage"]["input_tokens"] - 1)
            elif event["event_type"] in ("run.completed", "run.failed"):
                break
    print(kind, [f"{error:+.1%}" for error in errors])
    assert len(errors) == len(TURNS[kind])
    assert max(map(abs, errors[1:])) <= 0.15
