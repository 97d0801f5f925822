import contextlib
import sqlite3


async def test_a_copy_made_beside_a_running_kernel_is_enough_to_restore_it(new_kernel, connect, model, tmp_path):
    kernel = await new_kernel(model=model)
    session = (await connect(kernel)).session("s")
    model.script("Noted.", "Oslo.")
    await session.send("I live in Oslo.")
    (copy := tmp_path / "restored/data/kernel.db").parent.mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database:
        database.execute("VACUUM INTO ?", (str(copy),))

    restored = await new_kernel(model=model, folder=tmp_path / "restored")
    session = (await connect(restored)).session("s")
    await session.send("Where?")
    said = ["I live in Oslo.", "Noted.", "Where?", "Oslo."]
    assert [text for _, text in await session.transcript()] == said
    assert [line["content"][0]["text"] for line in restored.lines("s", "messages.jsonl")] == said
