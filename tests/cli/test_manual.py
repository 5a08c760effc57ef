import re
import shlex

import pytest

from celery_queuety.cli.commands import COMMANDS
from tests.support.worker import ROOT

PAGES = [ROOT / "docs/command-line.md", ROOT / "docs/how-to/nightly-jobs.md"]
TEXT = "".join(page.read_text() for page in PAGES)
EXAMPLES = re.findall(r"^\$ celery -A \w+ queuety ([^>\n]+)", TEXT, re.M)


@pytest.mark.parametrize("example", EXAMPLES)
def test_the_command_takes_the_manuals_arguments(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "acme.json").write_text("{}")
    name, *arguments = shlex.split(example)
    (command,) = [command for command in COMMANDS if command.name == name]
    assert command.make_context(name, arguments).args == []


def test_the_manual_names_every_command_and_option():
    manual = PAGES[0].read_text()
    commands = [command for command in COMMANDS if command.name != "dashboard"]
    flags = {param.opts[0] for command in commands for param in command.params if param.opts[0][0] == "-"}
    words = [*(f"`{command.name}" for command in COMMANDS), *sorted(flags)]
    assert [word for word in words if word not in manual] == []
