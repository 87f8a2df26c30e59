"""Where harnesses run: from a folder of packages, and on a file system that cannot be written."""

import os
import shutil
import subprocess
import sys

from conftest import BINARY, REPOSITORY

PROGRAM = """
from toolstamp import Gate
with Gate(agent="dev") as gate:
    print(gate.conversation("chat").call("echo", {}).stdout, gate.guard("own")(lambda: "own")())
"""


def test_the_binary_is_found_after_pip_install_target(project, tmp_path):
    """pip puts it in `bin` below the target, and lists it as if that were a whole environment."""
    target = tmp_path / "packages"
    shutil.copytree(REPOSITORY / "python/toolstamp", target / "toolstamp")
    listed = target / "toolstamp-0.1.0.dist-info"
    listed.mkdir()
    (listed / "METADATA").write_text("Metadata-Version: 2.1\nName: toolstamp\nVersion: 0.1.0\n")
    (listed / "RECORD").write_text("../../bin/toolstamp,,\n")
    (target / "bin").mkdir()
    (target / "bin/toolstamp").symlink_to(BINARY)
    project.tool("echo", run={"command": ["echo", "-n", "ran"]})
    project.tool("own")
    env = {"PYTHONPATH": str(target), "PATH": "/usr/bin:/bin", "HOME": os.environ["HOME"]}
    command = [sys.executable, "-S", "-c", PROGRAM]
    ran = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("ran own\n", "")


def test_a_read_only_project_keeps_its_state_elsewhere(project, tmp_path, monkeypatch):
    project.tool("echo", run={"command": ["echo", "-n", "ran"]}, labels=["untrusted"])
    project.tool("own")
    monkeypatch.setenv("TOOLSTAMP_STATE", str(tmp_path / "state"))
    env = os.environ | {"TOOLSTAMP_BIN": str(BINARY), "PYTHONPATH": str(REPOSITORY / "python")}
    mount = 'for d in "$0" "$HOME"; do mount -o bind,ro "$d" "$d"; done; cd "$0"; exec "$@"'
    command = ["unshare", "-rm", "sh", "-ec", mount, project.root, sys.executable, "-c"]
    probe = f"import os; assert not os.access('.', os.W_OK)\n{PROGRAM}"
    ran = subprocess.run([*command, probe], env=env, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("ran own\n", "")
    assert "2 calls" in project.ok("audit", "replay")
