"""The manual's examples run."""

import re
from pathlib import Path

import pytest

from delaysweep.harness import run_study, simulate

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(language, code, id=f"{page.name} {number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, (language, code) in enumerate(
        re.findall(r"```(python|yaml)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    )
]


@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.yaml").write_text(code)
    if language == "python":
        exec(code, {})
    elif "stages:" in code:
        assert (run_study("example.yaml", workers=0, progress=False)["status"] == "ok").all()
    else:
        assert simulate("example.yaml", [100], 100, seed=1).mean("N") > 0
