// Every host of the gate, as a process that takes one call a line and answers it on one line.
//
// A host opens the project in its current directory for the agent `dev`, and serves the tool `mark`,
// which appends its `id` to ran/marks and then waits `seconds`. It prints a line when it is ready.
// It reads each call's arguments as JSON, and prints ALLOWED, the reason for a denial, or FAILED if
// the tool was allowed and failed. To add a host, write such a program, like node.mjs, and list its
// command here. `greeting`, `request` and `answer` adapt a host that has a protocol of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { BINARY, needsPython, PYTHON } from "../support/needs.mjs";

const rpc = (members) => JSON.stringify({ jsonrpc: "2.0", ...members });

/** As for the other hosts, a conversation outlasts the process, and so does its approval. */
const _meta = { "toolstamp/conversation": "test" };

export const HOSTS = {
  "the binary": {
    command: [BINARY, "serve", "--agent", "dev"],
    greeting: rpc({
      id: 0,
      method: "initialize",
      params: {
        protocolVersion: "2025-06-18",
        capabilities: {},
        clientInfo: { name: "test", version: "1" },
      },
    }),
    request: (args, id) =>
      rpc({ id, method: "tools/call", params: { name: "mark", arguments: args, _meta } }),
    answer(line) {
      const { isError, content } = JSON.parse(line).result;
      return isError ? (content[0].text.match(/^([A-Z_]+):/)?.[1] ?? "FAILED") : "ALLOWED";
    },
  },
  Node: { command: [process.execPath, join(import.meta.dirname, "node.mjs")] },
  // With -B it writes no bytecode, which the faults would be put into.
  ...(!needsPython().skip && {
    Python: { command: [PYTHON, "-B", join(import.meta.dirname, "python.py")] },
  }),
};

/** The manifest of `mark`, for a host that runs commands. */
export const MARK = {
  capabilities: ["fs.write"],
  input_schema: { required: ["id", "seconds"] },
  targets: [{ argument: "/path", type: "path", access: "read", default: "ran" }],
  run: { command: ["sh", "-c", 'echo "$0" >> ran/marks; sleep "$1"', "{id}", "{seconds}"] },
};

/**
 * Starts a host under the command `wrapper`, and ends it with the test. Once its process has ended,
 * every call answers DIED.
 */
export async function start(t, host, project, wrapper = []) {
  const { command, greeting, request = (args) => JSON.stringify(args), answer = String } = host;
  const [program, ...args] = [...wrapper, ...command];
  const child = spawn(program, args, { cwd: project.root, env: project.env });
  const [ended, lines] = [
    once(child, "exit"),
    createInterface(child.stdout)[Symbol.asyncIterator](),
  ];
  const gate = {
    pid: child.pid,
    stderr: "",
    calls: 0,
    async call(id, more) {
      child.stdin.write(`${request({ id, seconds: 0, ...more }, ++gate.calls)}\n`);
      const { done, value } = await lines.next();
      return done ? "DIED" : answer(value);
    },
    close: () => child.stdin.end() && ended,
    kill: () => child.kill("SIGKILL") && ended,
  };
  child.stderr.on("data", (text) => {
    gate.stderr += text;
  });
  // Writing to a host that was killed fails, which its answer already tells.
  child.stdin.on("error", () => {});
  t.after(() => void child.kill("SIGKILL"));
  if (greeting) child.stdin.write(`${greeting}\n`);
  await lines.next();
  return gate;
}
