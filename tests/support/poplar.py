"""Builds the C++ programs of tests/poplar as a user would, and reads the tensors that they show."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np

SOURCES = Path(__file__).parents[1] / "poplar"


def build(folder, source, before=""):
    """Compiles a source into `scenes`. The commands `before` may use $SOURCES."""
    script = f"""
        eval "$({shlex.quote(sys.executable)} -m ipusim env)"
        {before}
        g++ -std=c++11 -Wall -Wextra -Werror -I "$POPLAR_SDK_ENABLED/include" "$SOURCES/{source}" \
            -lpopnn -lpopops -lpoputil -lpoplar -o scenes
    """
    variables = {"IPUSIM_CACHE_DIR": str(folder / "it's a cache"), "SOURCES": str(SOURCES)}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | variables, check=True)
    return folder


def play(folder, scene, **variables):
    done = subprocess.run(
        ["./scenes", scene],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


def tensors(printed):
    """Returns what `Scene::show` printed, by name."""
    found = {}
    for name, shape, text in re.findall(r"(\w+)\{(.*)\}: \[(.*)\]", printed):
        values = text.replace("true", "1").replace("false", "0").split()
        found[name] = np.array(values, float).reshape(json.loads(f"[{shape}]"))
    return found


def assert_shows(printed, **expected):
    shown = tensors(printed)
    assert shown.keys() == expected.keys()
    for name, values in expected.items():
        wanted = np.asarray(values, float)
        np.testing.assert_allclose(shown[name], wanted, 1e-5, 1e-5, err_msg=name, strict=True)
