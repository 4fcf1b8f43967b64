"""Each line of `flags.txt` is a command's long flags in one release. They are promises too."""

import argparse
import importlib
from pathlib import Path

import pytest

from ipusim._cli.abbreviations import expand_abbreviations
from ipusim._cli.main import main

RELEASED = Path(__file__).with_name("flags.txt").read_text(encoding="utf-8").splitlines()


def meanings(word, flags):
    return [word] if word in flags else [flag for flag in flags if flag.startswith(word)]


@pytest.mark.parametrize("line", RELEASED, ids=lambda line: line.split()[0])
def test_released_flags_and_their_abbreviations_mean_the_same(line):
    command, *released = line.split()
    parser = argparse.ArgumentParser()
    importlib.import_module(f"ipusim._cli.{command.replace('-', '_')}").add_arguments(parser)
    for flag in released:
        for word in (flag[:length] for length in range(3, len(flag) + 1)):
            if meanings(word, released) == [flag]:
                (expanded,) = expand_abbreviations(command, [word])
                assert meanings(expanded, parser._option_string_actions) == [flag], word


def test_a_command_takes_an_abbreviation_that_two_flags_share(tmp_path, capsys):
    source = tmp_path / "idle.S"
    source.write_text(".globl idle\nidle: exitz $mzero\n", encoding="utf-8")
    outputs = []
    for flags in (["--seed", "3", "--profile"], ["--se=3", "--pr"]):
        assert main(["run", str(source), *flags]) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


def test_words_after_the_separator_stay_as_they_are():
    assert expand_abbreviations("run", ["--se", "--", "--se"]) == ["--seed", "--", "--se"]
