import pytest

from tests.harness.kernel import eventually

pytestmark = pytest.mark.edits_history


def skill(name, description="Does things.", body="Step one."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def put(folder, name, content):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())


async def test_the_model_sees_an_index_and_a_loaded_skill_stays_as_a_pin(agent, with_tools, folder, model, session):
    put(folder, "tea", skill("tea", "Brewing.", "Boil the water."))
    put(folder, "more/coffee", skill("coffee", "Grinding.", "Grind the beans."))
    await session.call("context.seed.add", kind="pin", content="The application's own.")
    await with_tools(skills=folder)
    await agent.use("load_skill", name="tea")
    before, after = (request.system for request in model.requests)
    assert "- coffee: Grinding.\n- tea: Brewing." in before and "Boil" not in before
    assert "Boil the water." in after and "Grind the" not in after

    put(folder, "tea", skill("tea", "Brewing.", "Warm the pot."))
    await agent.use("load_skill", name="tea")
    await agent.use("load_skill", name="tea")
    assert await agent.seeds("pin") == [
        "The application's own.",
        f"The skill 'tea', from {folder}/tea:\n\nWarm the pot.",
    ]
    assert "There are: coffee, tea." in await agent.fails("load_skill", name="../tea")


async def test_files_that_come_and_go_show_without_a_restart(agent, with_tools, folder, model):
    await with_tools(skills=folder, workspace=folder)
    await agent.use("write", path="mine/SKILL.md", content=skill("mine", "By the agent."))
    assert "- mine: By the agent." in model.requests[-1].system

    put(folder, "yours", skill("yours", "By the user."))
    (folder / "mine/SKILL.md").unlink()

    async def is_updated():
        seeds = "".join(await agent.seeds("world_state"))
        return "- yours: By the user." in seeds and "- mine" not in seeds

    await eventually(is_updated)


async def test_a_skills_own_files_can_be_read_and_no_others(agent, with_tools, folder):
    put(folder, "tea", skill("tea"))
    (folder / "tea/times.md").write_text("Three minutes.")
    (folder / "other").write_text("classified")
    await with_tools(skills=folder)
    assert await agent.use("load_skill", name="tea", file="times.md") == "Three minutes."
    assert "outside" in await agent.fails("load_skill", name="tea", file="../other")


async def test_a_skill_that_would_fill_the_window_is_not_pinned(agent, with_tools, folder, session):
    put(folder, "long", skill("long", body="word " * 3000))
    await session.call("provider.update", context_window_tokens=4000)
    await with_tools(skills=folder)
    assert "context window" in await agent.fails("load_skill", name="long")
    assert await agent.seeds("pin") == []


async def test_files_are_read_as_people_save_them_and_a_bad_one_is_named_and_left_out(agent, with_tools, folder, notes):
    good = {
        "a": skill("a", "Thé.").replace("\n", "\r\n").encode("utf-8-sig"),
        "b": skill("b", "Thé.").encode("utf-16"),
        "c": skill("c", "Use when: issue #1 comes up").replace(" ", "\xa0"),
        "d": skill("'d'", ">\n  Two\n  lines."),
        "e": "---\ndescription: Two\n  lines.\nmetadata:\n  name: other\n---",
        "k": skill("k", "读取配置文件").encode("gbk"),
        "l": skill("l", "Thé.").encode("cp1252"),
    }
    bad = {
        "f": ("# Only a title", "between two lines of ---"),
        "g": ("---\nname: g\n---\n", "description must be text"),
        "h": (skill("h", '"open'), "not YAML"),
        "i": (skill("a"), "name is 'a', as in"),
        "j": (skill("j", "Thé.").encode() + b"\0", "not text"),
    }
    for name, content in (good | {name: content for name, (content, _) in bad.items()}).items():
        put(folder, name, content)
    await with_tools(skills=folder)
    (index,) = await agent.seeds("world_state")
    expected = ["- a: Thé.", "- b: Thé.", "- c: Use when: issue #1 comes up", "- d: Two lines.", "- e: Two lines."]
    assert index.splitlines()[1:] == [*expected, "- k: 读取配置文件", "- l: Thé."]
    for note, (name, (_, words)) in zip(notes, bad.items(), strict=True):
        assert note.startswith(f"{folder / name}/SKILL.md is left out") and words in note
