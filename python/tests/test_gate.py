import asyncio
import inspect
import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ALLOW, READS

from toolstamp import DeniedError, Gate, NoEffectError, ToolstampError

ASK = {"id": "ask", "effect": "ask"}


def test_a_guarded_function_gets_what_was_judged(project):
    project.tool("read", **READS, input_schema={"properties": {"limit": {"type": "integer"}}})
    with project.gate() as gate:

        @gate.guard("read")
        def read(path: str, /, limit: int | None = None, **more):
            """Its own words."""
            return {"path": path, "limit": limit, **more}

        assert read("a.txt", None) == {"path": str(project.root / "a.txt"), "limit": None}
        assert read("a", limit=2**63 - 1, tags=("x",))["tags"] == ("x",)
        assert read("a", 2**63 - 1)["limit"] == 2**63 - 1
        with pytest.raises(DeniedError, match=r"^OUT_OF_SCOPE: ") as denial:
            read("/etc/passwd")
    assert pickle.loads(pickle.dumps(denial.value)).decision.reason == "OUT_OF_SCOPE"
    assert (read.__doc__, next(iter(inspect.signature(read).parameters))) == (
        "Its own words.",
        "path",
    )
    assert project.story() == [*["ALLOWED", "ok"] * 3, "OUT_OF_SCOPE"]


def test_a_method_can_be_guarded_and_its_result_is_digested(project):
    project.tool("t")
    gate = project.gate()

    class Tools:
        @gate.guard("t")
        def run(self, n):
            return {"b": n, "a": self.__class__.__name__}

    assert Tools().run(1) == {"a": "Tools", "b": 1}
    (project.root / "guess").write_text('{"b": 1, "a": "Tools"}')
    project.ok("audit", "confirm", "--output", "guess")


def test_a_denial_is_false_and_check_records_nothing(project):
    project.tool("t")
    gate = project.gate()
    assert gate.check("t", {})
    assert not gate.check("other", {})
    assert [tool["name"] for tool in gate.tools()] == ["t"]
    assert project.records() == []


def test_what_is_not_json_is_denied_with_its_cause(project):
    project.tool("t")
    cycle = {}
    cycle["self"] = cycle
    gate = project.gate()
    for arguments, cause in [
        ({"n": float("nan")}, "not JSON"),
        ({"s": {1}}, "of type set"),
        (cycle, "Circular"),
        ({"s": "\ud800"}, "UTF-8"),
        ({1: "a", "1": "b"}, "twice|duplicate"),
        ('{"a": 1, "a": 2}', "twice|duplicate"),
        ({"s": "x" * (9 << 20)}, "8 MiB"),
    ]:
        decision = gate.authorize("t", arguments)
        assert decision.reason == "ARGUMENTS_INVALID"
        assert any(word in decision.detail for word in cause.split("|")), decision.detail
    assert gate.authorize("\ud800", {}, call_id="\ud800").reason == "UNKNOWN_TOOL"


def test_a_mistake_in_the_harness_says_what_to_do(project, tmp_path):
    project.tool("t")
    gate = project.gate()
    with pytest.raises(ToolstampError, match="toolstamp init"):
        Gate(agent="dev", root=tmp_path / "absent")
    with pytest.raises(TypeError, match="waitMs is no option"):
        gate.check("t", {}, waitMs=1)
    with pytest.raises(TypeError, match="name of a tool"):
        gate.guard(print)
    with pytest.raises(TypeError, match=r"\*args"):
        gate.guard("t")(lambda *args: None)
    with pytest.raises(TypeError, match="generator"):
        gate.guard("t")(lambda: (yield))()
    with pytest.raises(TypeError, match="async"):
        gate.guard("t")(lambda: asyncio.sleep(0))()
    assert project.story() == ["ALLOWED", "failed"] * 2


def test_closing_lets_a_running_call_record_its_outcome(project):
    project.tool("t")
    gate = project.gate()
    gate.guard("t")(gate.close)()
    assert project.story() == ["ALLOWED", "ok"]
    with pytest.raises(ToolstampError, match="closed"):
        gate.check("t", {})


def test_threads_and_tasks_share_one_chain_and_one_budget(project):
    project.tool("t")
    project.policy(ALLOW, {"id": "cap", "effect": "deny", "beyond": {"calls": 50, "per": "1h"}})
    gate = project.gate()

    async def tasks():
        return await asyncio.gather(*(gate.authorize_async("t", {}) for _ in range(40)))

    with ThreadPoolExecutor(8) as pool:
        threaded = pool.map(lambda _: gate.authorize("t", {}), range(40))
        decisions = [*asyncio.run(tasks()), *threaded]
    assert sum(map(bool, decisions)) == 50
    assert [record["seq"] for record in project.records()] == list(range(80))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_writes_a_chain_of_its_own(project):
    project.tool("t", run={"command": ["true"]})
    gate = project.gate()

    def work():
        assert all([gate.authorize("t", {}) for _ in range(30)])
        assert gate.call("t", {}).outcome["status"] == "ok"

    work()
    children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
    for child in children:
        child.start()
    work()
    for child in children:
        child.join()
    gate.close()
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert project.story().count("ALLOWED") == 5 * 31


def test_a_cancelled_task_leaves_its_record(project):
    project.tool("slow")
    project.tool("asked")
    project.policy(ALLOW, ASK | {"tools": ["asked"]})

    async def main():
        reached = asyncio.Event()

        async def hang(*_):
            reached.set()
            await asyncio.Future()

        async def handler():
            await hang()

        async with project.gate(ask=hang) as gate:
            for tool, waits in [("slow", True), ("asked", True), ("slow", False)]:
                reached.clear()
                task = asyncio.create_task(gate.guard(tool)(handler)())
                await (reached.wait() if waits else asyncio.sleep(0))
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task

    asyncio.run(main())
    cancelled = ["ALLOWED", "cancelled"]
    assert project.story() == [*cancelled, "CONFIRMATION_REQUIRED", *cancelled]


def test_only_true_and_false_answer_a_question(project, caplog):
    project.tool("t", run={"command": ["true"]})
    project.policy(ASK)

    async def later(question):
        return question.arguments == {"a": 1} and "Allow dev to call t?" in question.text

    def reason(work):
        try:
            return work().decision.reason
        except DeniedError as denial:
            return denial.decision.reason

    for ask, due in [
        (lambda _: True, "ALLOWED"),
        (lambda _: False, "APPROVAL_REFUSED"),
        (lambda _: "no", "CONFIRMATION_REQUIRED"),
        (lambda _: 1 / 0, "CONFIRMATION_REQUIRED"),
        (later, "CONFIRMATION_REQUIRED"),
    ]:
        with project.gate(ask=ask) as gate:
            assert gate.authorize("t", {"a": 1}).reason == due
            assert reason(lambda: gate.call("t", {"a": 1})) == due
    assert "only an async call" in caplog.text
    with project.gate(ask=later) as gate:
        assert asyncio.run(gate.authorize_async("t", {"a": 1}))
        assert asyncio.run(gate.call_async("t", {"a": 1})).decision


def test_a_call_can_wait_for_an_approver(project):
    project.tool("t")
    project.policy({"id": "two", "effect": "approve"})
    project.write(".toolstamp/approvers/test.pub", project.pem)
    gate = project.gate()
    request = gate.authorize("t", {}).approval_request

    def approve():
        while len(project.records()) < 2:
            time.sleep(0.02)
        project.ok("approve", request, "--yes", "--key", project.key_file())

    approver = threading.Thread(target=approve)
    approver.start()
    assert gate.authorize("t", {}, wait=120)
    approver.join()
    assert gate.authorize("t", {}).reason == "APPROVAL_REQUIRED"


def test_a_conversation_has_its_own_labels_and_vouched_text(project):
    project.tool("fetch", labels=["untrusted"])
    project.tool("send", run={"command": ["true"]})
    stranger = [{"argument": "/to", "op": "vouched", "value": False}]
    rule = {"id": "leak", "effect": "deny", "tools": ["send"], "after": ["untrusted"]}
    project.policy(ALLOW, rule | {"when": stranger})
    with project.gate() as gate:
        with gate.conversation("one", principal="ann") as chat:
            chat.vouch("Mail it to a@example.test please")
            assert chat.authorize("fetch", {})
            assert chat.check("send", {"to": "b@example.test"}).reason == "RULE_DENIED"
            assert chat.call("send", {"to": "a@example.test"}).decision
        with pytest.raises(ToolstampError, match="conversation is closed"):
            chat.check("fetch", {})
        assert not gate.conversation("one").check("send", {"to": "a@example.test"})
        assert gate.conversation("two").check("send", {"to": "b@example.test"})
    assert {record.get("principal") for record in project.records()} == {"ann", None}


def test_the_state_can_be_named_for_the_gate_and_its_binary(project):
    project.tool("t", run={"command": ["true"]})
    state = project.home / "state"
    with project.gate(state=state) as gate:
        gate.authorize("t", {})
        gate.call("t", {})
    chains = sorted(chain.name for chain in (state / "audit").glob("*.jsonl"))
    assert chains == ["cli-1.jsonl", "python-1.jsonl"]


def test_a_failure_with_no_effect_gives_its_budget_back(project):
    project.policy(ALLOW, {"id": "cap", "effect": "deny", "beyond": {"calls": 1, "per": "1h"}})
    project.tool("pay")

    @project.gate().guard("pay")
    def pay(declined):
        raise NoEffectError("Declined.") if declined else OSError("Timed out.")

    for declined, error in [(True, NoEffectError), (False, OSError), (True, DeniedError)]:
        with pytest.raises(error):
            pay(declined)
