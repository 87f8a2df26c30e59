"""A throwaway project with its own key. No code under test signs for it."""

import base64
import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from toolstamp import Gate

REPOSITORY = Path(__file__).parents[2]
BINARY = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/toolstamp"
ALLOW = {"id": "all", "effect": "allow"}
READS = {"targets": [{"argument": "/path", "type": "path", "access": "read"}]}


class Project:
    def __init__(self, base):
        self.root, self.home = base / "project", base / "home"
        self.home.mkdir()
        self.key = Ed25519PrivateKey.generate()
        public = self.key.public_key()
        self.pem = public.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        ).decode()
        self.signer = f"sha256:{hashlib.sha256(public.public_bytes_raw()).hexdigest()}"
        self.write(".toolstamp/trust/test.pub", self.pem)
        self.policy(ALLOW)
        scope = {"kind": "toolstamp/scope/v1", "allow": [{"path": ".", "access": "write"}]}
        self.write(".toolstamp/scope.json", self.sign(scope))

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def sign(self, members):
        content = {**members, "signer": self.signer, "signed_at": "2026-01-01T00:00:00Z"}
        text = json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return {**content, "signature": base64.b64encode(self.key.sign(text.encode())).decode()}

    def policy(self, *rules):
        agents = {"dev": {"max_tier": "critical"}}
        policy = {"kind": "toolstamp/policy/v1", "agents": agents, "rules": rules}
        self.write(".toolstamp/policy.json", policy)

    def tool(self, name, **members):
        usual = {
            "kind": "toolstamp/manifest/v1",
            "name": name,
            "description": f"The signed words of {name}.",
            "capabilities": ["fs.read"],
            "risk_tier": "low",
            "allowed_agents": ["dev"],
            "input_schema": {"type": "object"},
        }
        return self.write(f".toolstamp/manifests/{name}.json", self.sign(usual | members))

    def key_file(self):
        path = self.home / "a.key"
        path.touch(0o600)
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        path.write_bytes(self.key.private_bytes(*form, serialization.NoEncryption()))
        return path

    def import_server(self):
        """The server of `server.py`, as `s`."""
        self.write("server.py", Path(__file__).with_name("server.py").read_text())
        self.ok("import", "--name", "s", "--agent", "dev", "--", sys.executable, "server.py")
        self.ok("sign", "--key", self.key_file(), ".toolstamp/manifests")

    def gate(self, **options):
        return Gate(**{"agent": "dev", "root": self.root, "binary": BINARY} | options)

    def ok(self, *args):
        ran = subprocess.run([BINARY, *args], cwd=self.root, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def records(self):
        chains = sorted((self.root / ".toolstamp/audit").glob("*.jsonl"))
        return [json.loads(line) for chain in chains for line in chain.read_text().splitlines()]

    def story(self):
        """Each decision's reason and each outcome's status."""
        told = (record.get("reason") or record.get("status") for record in self.records())
        return [word for word in told if word]


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path.resolve())
    monkeypatch.setenv("HOME", str(made.home))
    for name in [name for name in os.environ if name.startswith(("TOOLSTAMP_", "XDG_"))]:
        monkeypatch.delenv(name)
    yield made
    if made.records():
        made.ok("audit", "replay")
