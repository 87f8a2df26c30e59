"""Prints the milliseconds of one decision in each round, for Toolstamp and then for Cedar."""

import json
import sys
import time
from pathlib import Path

import cedarpy
from toolstamp import Gate

ROUNDS, CALLS = 9, 200

gate, job = Gate(root=sys.argv[1], agent="dev"), json.loads(Path(sys.argv[2]).read_text())
policies = cedarpy.PolicySet.from_str(job["policies"])
entities = cedarpy.Entities.from_json_str("[]")
members = ("principal", "action", "resource", "context")
questions = [{name: question[name] for name in members} for question in job["questions"]]


def ours(question):
    return bool(gate.check(question["resource"]["id"], question["context"]))


def theirs(question):
    return cedarpy.is_authorized(question, policies, entities).allowed


def timed(decide):
    start = time.perf_counter()
    for n in range(CALLS):
        assert decide(questions[n % len(questions)]) == (n % 10 != 9)
    return (time.perf_counter() - start) * 1000 / CALLS


_, *rounds = [(timed(ours), timed(theirs)) for _ in range(ROUNDS + 1)]
print(json.dumps(list(zip(*rounds, strict=True))))
