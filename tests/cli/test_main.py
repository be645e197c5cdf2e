import sys

import pytest

from ctc_op._cli import main
from tests.programs import run


def test_alone_it_checks_the_installation_as_the_module_does(capsys):
    assert main([]) == 0
    printed = capsys.readouterr().out
    assert "cpu check: passed" in printed
    assert (main(["check"]), capsys.readouterr().out) == (0, printed)
    assert run(sys.executable, "-m", "ctc_op").splitlines()[:2] == printed.splitlines()[:2]


@pytest.mark.parametrize("arguments", [["align", "a.wav", "a.txt"], ["transcribe", "a.wav"]])
def test_without_the_extra_it_says_what_to_install(monkeypatch, capsys, arguments):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert main(arguments) == 1
    assert "pip install 'ctc-op[speech]'" in capsys.readouterr().err
