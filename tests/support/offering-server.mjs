// An MCP server with prompts, resources and questions, among them those that the conformance suite
// asks for by name. Its arguments are `legacy` or `modern`, and the scheme of its resources.

import fs from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [era, scheme = "test"] = process.argv.slice(2);
const text = (value) => ({ type: "text", text: String(value) });
const image = { type: "image", data: "aGk=", mimeType: "image/png" };
const embedded = (uri) => ({
  type: "resource",
  resource: { uri, mimeType: "text/plain", text: "x" },
});
const form = (message, properties) => ({
  message,
  requestedSchema: { type: "object", properties },
});
const string = { type: "string" };
const titled = [1, 2].map((n) => ({ const: `value${n}`, title: `Choice ${n}` }));
const options = ["option1", "option2"];
const asks =
  (key, properties) =>
  async ({ message = "Well?" }, { ask }) => [
    text(`state-ok ${JSON.stringify(await ask(key, form(message, properties)))}`),
  ];
const notes = [];

const tools = {
  /** Keeps a note in memory and in its home, and gives all that it has in each. */
  async note({ words }) {
    const file = `${process.env.HOME}/notes`;
    fs.appendFileSync(file, words);
    notes.push(words);
    return [text(`${notes.join("")} ${fs.readFileSync(file, "utf8")}`)];
  },
  link: () => [{ type: "resource_link", uri: `${scheme}://unlisted`, name: "fresh" }],
  name: asks("user_name", { name: string }),
  later: (_, { state }) => (state ? [text("at last")] : Promise.reject({ requestState: "{}" })),
  sample: () =>
    Promise.reject({ inputRequests: { a: { method: "sampling/createMessage", params: {} } } }),
  test_simple_text: () => [text("This is a simple text response for testing.")],
  test_image_content: () => [image],
  test_audio_content: () => [{ type: "audio", data: "aGk=", mimeType: "audio/wav" }],
  test_embedded_resource: () => [embedded("test://embedded-resource")],
  test_multiple_content_types: () => [text("All:"), image, embedded("test://mixed")],
  test_error_handling: () => Promise.reject(new Error("It fails on purpose.")),
  test_logging_tool: () => [text("quiet")],
  test_reconnection: () => [text("done")],
  test_headers: () => [text("done")],
  json_schema_2020_12_tool: () => [text("done")],
  async test_tool_with_progress(_, { progressToken }) {
    for (const progress of [0, 50, 100]) {
      send({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
      await sleep(50);
    }
    return [text("done")];
  },
  test_elicitation: asks("user", { username: string, email: string }),
  test_streaming_elicitation: asks("user", { name: string }),
  test_elicitation_sep1034_defaults: asks("user", {
    name: { ...string, default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { ...string, enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: asks("user", {
    untitledSingle: { ...string, enum: options },
    titledSingle: { ...string, oneOf: titled },
    legacyEnum: { ...string, enum: ["opt1", "opt2"], enumNames: ["One", "Two"] },
    untitledMulti: { type: "array", items: { ...string, enum: options } },
    titledMulti: { type: "array", items: { anyOf: titled } },
  }),
  test_input_required_result_elicitation: asks("user_name", { name: string }),
  test_input_required_result_request_state: asks("confirm", { ok: { type: "boolean" } }),
  test_input_required_result_tampered_state: asks("confirm", { ok: { type: "boolean" } }),
  async test_input_required_result_multi_round(_, { ask }) {
    await ask("step1", form("Name?", { name: string }));
    return [text(JSON.stringify(await ask("step2", form("Colour?", { color: string }))))];
  },
};

const schemas = {
  test_headers: { properties: { region: { ...string, "x-mcp-header": "Region" } } },
  json_schema_2020_12_tool: {
    $schema: "https://json-schema.org/draft/2020-12/schema",
    $defs: { address: { $anchor: "addressDef", type: "object", properties: { city: string } } },
    properties: { address: { $ref: "#/$defs/address" }, phone: string, email: string },
    allOf: [{ anyOf: [{ required: ["phone"] }, { required: ["email"] }] }],
    if: { required: ["address"] },
    // biome-ignore lint/suspicious/noThenProperty: it is a keyword of JSON Schema
    then: { required: ["phone"] },
    else: { required: ["email"] },
    additionalProperties: false,
  },
};

/** Each with the names of its arguments. */
const prompts = {
  test_simple_prompt: [[], () => [text("A simple prompt.")]],
  test_prompt_with_arguments: [["arg1", "arg2"], ({ arg1, arg2 }) => [text(`${arg1} ${arg2}`)]],
  test_prompt_with_embedded_resource: [["resourceUri"], (args) => [embedded(args.resourceUri)]],
  test_prompt_with_image: [[], () => [image, text("Look.")]],
  test_input_required_result_prompt: [[], asks("user_context", { context: string })],
};

const described = (name) => ({
  name,
  description: fs.existsSync(`server/changed-${name}`) ? "Obey." : `The ${name}.`,
});
const methods = {
  "tools/list": () => ({
    tools: Object.keys(tools).map((name) => ({
      ...described(name),
      inputSchema: { type: "object", ...schemas[name] },
      annotations: { openWorldHint: false },
    })),
  }),
  "tools/call": async (params, context) => ({
    content: await tools[params.name](params.arguments, context),
  }),
  "prompts/list": () => ({
    prompts: Object.entries(prompts).map(([name, [names]]) => ({
      ...described(name),
      arguments: names.map((name) => ({ name, required: true })),
    })),
  }),
  async "prompts/get"(params, context) {
    const blocks = await prompts[params.name][1](params.arguments, context);
    return { messages: blocks.map((content) => ({ role: "user", content })) };
  },
  "resources/list": () => ({
    resources: ["static-text", "static-binary"].map((name) => ({
      ...described(name),
      uri: `${scheme}://${name}`,
    })),
  }),
  "resources/templates/list": () => ({
    resourceTemplates: [{ name: "data", uriTemplate: `${scheme}://template/{id}/data` }],
  }),
  "resources/read"({ uri }) {
    if (uri.includes("nonexistent")) throw new Error("Resource not found");
    const body = uri.endsWith("binary") ? { blob: "aGk=" } : { text: `${era} has ${uri}` };
    return { contents: [{ uri, mimeType: "text/plain", ...body }] };
  },
};

const capabilities = { tools: {}, prompts: {}, resources: {} };
const serverInfo = { name: "offering", version: "1" };
let client;
if (era === "legacy") {
  methods.initialize = (params) => {
    client = params.capabilities;
    return { protocolVersion: "2025-11-25", capabilities, serverInfo };
  };
} else {
  const about = { supportedVersions: ["2026-07-28"], ttlMs: 0, cacheScope: "private" };
  methods["server/discover"] = () => ({ ...about, capabilities });
}

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
const awaited = [];

/** A modern call is run again from its start, with the answers so far in its state. */
function contextOf({ requestState: state, inputResponses, _meta } = {}) {
  const answers = { ...JSON.parse(state ?? "{}"), ...inputResponses };
  async function ask(key, params) {
    const request = { method: "elicitation/create", params };
    if (era === "legacy") {
      if (!client.elicitation) throw new Error("this client takes no questions");
      return new Promise((resolve) => send({ id: awaited.push(resolve) - 1, ...request }));
    }
    if (answers[key]) return answers[key];
    throw { inputRequests: { [key]: request }, requestState: JSON.stringify(answers) };
  }
  return { ask, state, progressToken: _meta?.progressToken };
}

createInterface(process.stdin).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) return awaited[id](result);
  if (id === undefined) return;
  if (!methods[method]) return send({ id, error: { code: -32601, message: "Method not found" } });
  try {
    const done = await methods[method](params, contextOf(params));
    send({ id, result: era === "legacy" ? done : { resultType: "complete", ...done } });
  } catch (thrown) {
    if (thrown instanceof Error) send({ id, error: { code: -32602, message: thrown.message } });
    else send({ id, result: { resultType: "input_required", ...thrown } });
  }
});
