import sys

import pytest

from mpflow.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """A command's exit status (or message), and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def call(line):
        monkeypatch.setattr(sys, "argv", ["mpflow", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, capsys.readouterr().out

    return call
