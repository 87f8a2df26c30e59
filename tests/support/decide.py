"""Reads a list of projects with their calls, and prints what Python's gate decides of each call."""

import json
import sys
from dataclasses import asdict

from toolstamp import Gate


def decide(gate, call):
    checked = asdict(gate.check(call["tool"], call["text"]))
    del checked["approval_request"]
    assert gate.authorize(call["tool"], call["text"]).reason == checked["reason"]
    return checked


decided = []
for group in json.load(sys.stdin):
    with Gate(root=group["root"], agent=group["calls"][0]["agent"]) as gate:
        decided += [decide(gate, call) for call in group["calls"]]
json.dump(decided, sys.stdout)
