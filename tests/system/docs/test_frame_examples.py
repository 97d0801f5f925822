import json
import re

import pytest

from codegen import ROOT

EXAMPLES = {
    f"{page.name}-{number}": block.splitlines()
    for page in sorted((ROOT / "docs").glob("*.md"))
    for number, block in enumerate(re.findall(r"```frames\n(.*?)```", page.read_text(), re.DOTALL), 1)
}


def fits(shown, real, names):
    """Whether `real` has every field of the example `shown`. Binds each new `$name` in `names`."""
    if isinstance(shown, dict):
        return isinstance(real, dict) and all(key in real and fits(shown[key], real[key], names) for key in shown)
    if isinstance(shown, list):
        return len(shown) == len(real) and all(fits(*pair, names) for pair in zip(shown, real, strict=True))
    if isinstance(shown, str) and shown.startswith("$"):
        return names.setdefault(shown, real) == real
    return shown == real


@pytest.mark.edits_history
async def test_every_example_in_the_docs_happens_as_written(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    assert len(EXAMPLES) >= 7
    for title, lines in EXAMPLES.items():
        print(title)
        client, names = await connect(kernel), {}
        for line in lines:
            if line.startswith(">"):
                await client.raw(re.sub(r"\$\w+", lambda found, names=names: names[found[0]], line[1:]))
                continue
            # Frames are consumed in order, so the example must list them in the real order.
            while not fits(json.loads(line[1:]), await client.next_frame(lambda frame: True), bound := dict(names)):
                pass
            names = bound
        assert all(frame.get("success", True) or '"code"' in "".join(lines) for frame in client.frames)


@pytest.mark.parametrize(
    "page", [str(page.relative_to(ROOT)) for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
)
def test_every_link_in_a_page_leads_to_a_file_and_to_its_heading(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", (ROOT / page).read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not ((ROOT / page).parent / target).exists()] == []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", text):
        linked = (ROOT / page).parent / target if target else ROOT / page
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target
