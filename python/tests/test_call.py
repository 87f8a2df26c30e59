import asyncio

import pytest
from conftest import READS

from toolstamp import DeniedError, ToolstampError


def test_a_command_runs_confined_and_a_failure_is_no_denial(project):
    project.tool("cat", **READS, run={"command": ["cat", "{path}"]})
    project.write("a.txt", "é\n")
    with project.gate() as gate:
        ended = gate.call("cat", {"path": "a.txt"}, call_id="c1")
        assert (ended.stdout, ended.outcome["status"]) == ("é\n", "ok")
        assert gate.call("cat", {"path": "absent"}).outcome["exit_code"] == 1
        with pytest.raises(DeniedError, match="OUT_OF_SCOPE"):
            gate.call("cat", {"path": "/etc/passwd"})
    assert project.records()[0]["call_id"] == "c1"


def test_a_server_keeps_its_state_until_the_environment_changes(project, monkeypatch):
    project.import_server()
    with project.gate() as gate:
        assert gate.call("s__count", {}).stdout == "1\n"
        assert asyncio.run(gate.call_async("s__count", {})).stdout == "2\n"
        monkeypatch.setenv("ANOTHER", "1")
        assert gate.call("s__count", {}).stdout == "1\n"


def test_cancelling_ends_the_tool(project):
    script = "touch started; sleep 600"
    writes = [{"argument": "/path", "type": "path", "access": "write", "default": "out"}]
    command = ["sh", "-c", f'cd "$0"; {script}', "{path}"]
    project.tool("slow", capabilities=["fs.write"], targets=writes, run={"command": command})
    project.write("out/keep", "")

    async def main():
        async with project.gate() as gate:
            task = asyncio.create_task(gate.call_async("slow", {}))
            while not (task.done() or (project.root / "out/started").exists()):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(main())
    assert project.story() == ["ALLOWED", "cancelled"]


def test_a_broken_policy_denies_on_the_record(project):
    project.tool("t", run={"command": ["true"]})
    with project.gate() as gate:
        project.write(".toolstamp/policy.json", "{")
        with pytest.raises(DeniedError, match="CONFIG_INVALID"):
            gate.call("t", {})
    assert project.story() == ["CONFIG_INVALID"]


@pytest.mark.parametrize(
    ("binary", "cause"),
    [("/absent", "TOOLSTAMP_BIN"), ("false", "status 1"), ("echo", "not the answer")],
)
def test_a_missing_or_wrong_binary_is_named(project, binary, cause):
    project.tool("t", run={"command": ["true"]})
    with project.gate(binary=binary) as gate, pytest.raises(ToolstampError, match=cause):
        gate.call("t", {})
