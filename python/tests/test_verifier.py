import json
import re
import subprocess
import sys
import typing

import pytest
from conftest import REPOSITORY

import toolstamp
from toolstamp import ToolstampError, Verifier, _native, canonicalize


def test_each_document_gets_its_code(project):
    verifier, text = Verifier([project.pem]), project.tool("a").read_text()
    for document, code in [
        (text, "PROVENANCE_VALID"),
        (f"\ufeff{json.dumps(json.loads(text), indent=2)}\r\n".encode(), "PROVENANCE_VALID"),
        (text.replace("low", "high"), "SIGNATURE_INVALID"),
        (text.replace("{", '{"name": "b", ', 1), "SIGNATURE_INVALID"),
        (text.replace("words", "\ud800"), "SIGNATURE_INVALID"),
        (text.replace(project.signer, f"sha256:{'0' * 64}"), "UNKNOWN_SIGNER"),
        ("{}", "UNSIGNED"),
    ]:
        found = verifier.verify(document)
        assert (found.code, bool(found)) == (code, code == "PROVENANCE_VALID")


def test_the_released_samples_verify():
    samples = REPOSITORY / "tests/formats/v1/toolstamp"
    verifier = Verifier(key.read_bytes() for key in (samples / "trust").iterdir())
    assert verifier.verify((samples / "scope.json").read_bytes())


def test_a_bad_key_is_named(project):
    with pytest.raises(ToolstampError, match=r"trust\[1\]"):
        Verifier([project.pem, "junk"])
    with pytest.raises(ToolstampError, match="private key"):
        Verifier([project.key_file().read_bytes()])
    with pytest.raises(TypeError, match="list"):
        Verifier(project.pem)


def test_canonical_json():
    assert canonicalize('{"b": 1, "a": 2.0}') == canonicalize({"b": 1, "a": 2.0}) == '{"a":2,"b":1}'


def test_the_reasons_are_those_of_the_verifier():
    generated = (REPOSITORY / "pkg/src/generated/types.ts").read_text()
    reasons = re.search("export type Reason = (.*);", generated)[1].split(" | ")
    assert list(typing.get_args(toolstamp.Reason)) == [json.loads(one) for one in reasons]


def test_the_stub_names_what_the_native_half_has():
    stubtest = [sys.executable, "-m", "mypy.stubtest", "toolstamp._native", "--concise"]
    ran = subprocess.run(stubtest, cwd=REPOSITORY / "python", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout


def test_no_code_that_signs_is_linked():
    tree = ["cargo", "tree", "--locked", "-p", "toolstamp-python", "-e", "normal", "--prefix=none"]
    lines = subprocess.check_output(tree, cwd=REPOSITORY, text=True).splitlines()
    crates = {line.split()[0] for line in lines}
    assert "toolstamp-verifier" in crates
    assert not crates & {"toolstamp", "rpassword", "bcrypt-pbkdf"}
    assert not [name for name in [*dir(toolstamp), *dir(_native)] if name.startswith("sign")]
