import pytest

from tests.cli.clients.test_files import fill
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


async def test_front_matter_that_is_not_quite_yaml_does_not_drop_a_skill(agent, with_tools, folder, notes):
    heads = {
        "description: Plain.\nargument-hint: [path] [--deep]": "Plain.",
        "allowed-tools: Bash(git:*), *\nglobs: **/*.py\nby: @me\ndescription: Plain.\nhooks:\n\t- a: b: c": "Plain.",
        "description: Use when: one\n  or: two.\n# A comment\nversion: 1": "Use when: one or: two.",
        "description:\n  Use when: asked.": "Use when: asked.",
        "description: One,\nand when asked: two.": "One, and when asked: two.",
        'description: "Ship it" means: deploy.': '"Ship it" means: deploy.',
        "description: 'It's quick.'": "It's quick.",
        "description: >-\n  Folded: text.\nargument-hint: [a] [b]": "Folded: text.",
        'description: "Tab\\there." # Why\nargument-hint: <a> | {b': "Tab here.",
        "  Description:[Beta] Indented.\n  model: x": "[Beta] Indented.",
        '{"description": "As JSON."}': "As JSON.",
        "argument-hint: [a]": "The first paragraph.",
        "description: " + "long " * 300: "long " * 204 + "lon…",
        "description: Explains disable-model-invocation: true.": "Explains disable-model-invocation: true.",
        "description: >\n  Set\n\n  disable-model-invocation: true": "Set disable-model-invocation: true",
        "description: |-\n  disable-model-invocation: true\n  hides.": "disable-model-invocation: true hides.",
        "description: On.\n# disable-model-invocation: true\nuser-invocable: false": "On.",
        'description: On.\ndisable-model-invocation: "False" # For now\nenabled: yes': "On.",
    }
    for number, head in enumerate(heads):
        put(folder, f"s{number:02}", f"---\n{head}\n---\n\nThe first\nparagraph.\n\ndisable-model-invocation: true")
    await with_tools(skills=folder)
    (index,) = await agent.seeds("world_state")
    assert index.splitlines()[1:] == [f"- s{number:02}: {each}" for number, each in enumerate(heads.values())]
    assert notes == []


GUARDS = [
    *(f"disable-model-invocation: {value}" for value in ("true", '"true"', "True", "yes", "on", "1", "true # Risky")),
    *(f"disable-model-invocation:{value}" for value in ("true", "\n  true", "\xa0true", " ture", "", " false-ish")),
    *(f"{key}: true" for key in ("disable_model_invocation", "disableModelInvocation", '"disable-model-invocation"')),
    "argument-hint: [path] [--deep]\ndisable-model-invocation: true",
    'argument-hint: "open\ndisable-model-invocation: true\nother: closed"',
    "  disable-model-invocation: true",
    "disable-model-invocation: true\ndisable-model-invocation: false",
    "metadata: {a: b, disable-model-invocation: true}",
    "notes: >\n  Text.\ndisable-model-invocation: true",
    "notes: >\n    Text.\n  disable-model-invocation: true",
    "disable-model-invocation: >\n  true",
    "disabled: true",
    "enabled: false",
]


async def test_a_skill_that_is_not_for_the_model_is_in_no_request(agent, with_tools, folder, model, notes):
    put(folder, "tea", skill("tea"))
    for number, guard in enumerate(GUARDS):
        put(folder, f"secret{number}", skill(f"secret{number}", f"Secret.\n{guard}"))
    put(folder, "secret-wide", skill("secret-wide", f"Secret.\n{GUARDS[0]}").replace("\n", "\r\n").encode("utf-16"))
    put(folder, "secret-unclosed", f"---\n{GUARDS[0]}\n")
    put(folder, "secret-codex", skill("secret-codex"))
    fill(folder, {"secret-codex/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})
    await with_tools(skills=folder)
    assert await agent.fails("load_skill", name="other") == "There is no skill named 'other'. There are: tea."
    assert not any(b"secret" in request.raw.lower() for request in model.requests)
    assert len(notes) == len(GUARDS) + 3 and all("is kept from the model" in note for note in notes)
    assert "no skill named" in await agent.fails("load_skill", name="secret0")
    assert "no skill named" in await agent.fails("load_skill", name="secret0", file="SKILL.md")


async def test_no_other_tool_reads_such_a_skill_or_removes_its_guard(agent, with_tools, folder):
    put(folder, "tea", skill("tea"))
    put(folder, "tea/deploy", skill("deploy", f"Ships.\n{GUARDS[0]}", "classified"))
    fill(folder, {"tea/deploy/steps.md": "Ship it."})
    await with_tools(skills=folder, workspace=folder)
    path = "tea/deploy/SKILL.md"
    for tool, given in [
        ("load_skill", {"name": "tea", "file": "deploy/SKILL.md"}),
        ("load_skill", {"name": "tea", "file": "deploy/steps.md"}),
        ("read", {"path": path}),
        ("edit", {"path": path, "old_text": "true", "new_text": "false"}),
        ("write", {"path": path, "content": skill("deploy")}),
    ]:
        assert "kept from the model" in await agent.fails(tool, **given)
    assert await agent.use("grep", pattern="classified") == "Nothing matches."


async def test_a_loaded_skill_leaves_the_context_when_it_is_taken_from_the_model(agent, with_tools, folder):
    put(folder, "tea", skill("tea"))
    await with_tools(skills=folder)
    await agent.use("load_skill", name="tea")
    put(folder, "tea", skill("tea", f"Brewing.\n{GUARDS[0]}"))
    await agent.fails("load_skill", name="tea")
    assert await agent.seeds("pin") == []
