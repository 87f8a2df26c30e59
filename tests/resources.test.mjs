// A server's prompts, resources and questions, behind the gate.

import assert from "node:assert/strict";
import { test } from "node:test";
import { failed, sign, succeeded } from "./support/gateway.mjs";
import { Project } from "./support/project.mjs";
import { amend, clientOf, decisions, ERAS, importOffering, serveHttp } from "./support/team.mjs";

const PROMPT = "s__prompt_test_prompt_with_arguments";

for (const era of ERAS) {
  test(`prompts are signed, pinned, decided and recorded (${era})`, async (t) => {
    const project = Project.create();
    importOffering(project, "s", era);
    amend(project, PROMPT, (manifest) => Object.assign(manifest, { description: "Reviewed." }));
    project.edit(".toolstamp/manifests/s__prompt_test_simple_prompt.json", "The ", "Unsigned ");
    const { client } = await clientOf(t, era, { project });
    const { prompts } = await client.listPrompts();
    const listed = prompts.find(({ name }) => name === PROMPT);
    assert.deepEqual([prompts.length, listed.description], [4, "Reviewed."]);
    assert.deepEqual(listed.arguments[1], { name: "arg2", required: true });
    assert.ok((await client.listTools()).tools.every(({ name }) => !/__(prompt|resou)/.test(name)));

    const get = (name, args) => client.getPrompt({ name, arguments: args });
    assert.equal((await get(PROMPT, { arg1: "a", arg2: "b" })).messages[0].content.text, "a b");
    await assert.rejects(get(PROMPT, { arg1: "a" }), /ARGUMENTS_INVALID/);
    await assert.rejects(get("s__prompt_test_simple_prompt"), /PROVENANCE|SIGNATURE/);
    await assert.rejects(get("s__link"), /UNKNOWN_TOOL/);
    project.write("server/changed-test_prompt_with_arguments", "");
    await assert.rejects(get(PROMPT, { arg1: "a", arg2: "b" }), /TOOL_CHANGED/);
    assert.equal(decisions(project).length, 5);
    project.ok("audit", "replay");
  });

  test(`a server's question reaches any client, marked, if the manifest allows it (${era})`, async (t) => {
    const project = Project.create();
    importOffering(project, "s", era);
    const shown = [];
    const answer = ({ message }) =>
      shown.push(message) && { action: "accept", content: { name: "Ana" } };
    const clients = await Promise.all(ERAS.map((one) => clientOf(t, one, { project, answer })));
    failed(await clients[0].call("s__name"), /run\.mcp\.elicitation|takes no questions/);
    amend(project, "s__name", ({ run }) => Object.assign(run.mcp, { elicitation: true }));
    for (const { call } of clients) {
      assert.match(succeeded(await call("s__name", { message: "Allow?\n\u202eYes" })), /"Ana"/);
    }
    assert.equal(shown.length, 2);
    for (const text of shown) assert.match(text, /^The server "s" asks:\n> Allow\?\n> [ -~]+Yes$/);
    const mute = await clientOf(t, "legacy", { project });
    assert.match(succeeded(await mute.call("s__name")), /"cancel"/);
    assert.equal(decisions(project).length, 4);
  });
}

test("a server is asked again for its requestState, and never given the model", async (t) => {
  const project = Project.create();
  importOffering(project, "s", "modern");
  const { call } = await clientOf(t, "legacy", { project });
  assert.equal(succeeded(await call("s__later")), "at last");
  failed(await call("s__sample"), /does not relay/);
});

test("a resource is read from the server that has it, if the policy allows", async (t) => {
  const project = Project.create();
  importOffering(project, "a", "legacy");
  importOffering(project, "b", "modern");
  importOffering(project, "c", "modern", "memo");
  amend(project, "c__resources", (manifest) => Object.assign(manifest, { labels: ["memos"] }));
  const guard = { id: "guard", effect: "deny", tools: ["a__resources"], after: ["memos"] };
  project.policy({ rules: [{ id: "all", effect: "allow" }, guard] });
  project.write("server/changed-static-text", "");
  const { client, call } = await clientOf(t, "legacy", { project });
  const { resources } = await client.listResources();
  assert.deepEqual([resources.length, resources[0].description], [6, "The static-text."]);
  assert.equal((await client.listResourceTemplates()).resourceTemplates.length, 3);

  const read = async (uri) => (await client.readResource({ uri })).contents[0].text;
  for (const [server, era] of [
    ["b", "modern"],
    ["a", "legacy"],
  ]) {
    const [{ uri }] = (await call(`${server}__link`)).content;
    assert.equal(await read(uri), `${era} has test://unlisted`);
  }
  await assert.rejects(read("test://nonexistent"), /Resource not found/);
  await assert.rejects(read("other://a"), /ARGUMENTS_INVALID/);
  assert.equal(await read("memo://any"), "modern has memo://any");
  await assert.rejects(read("test://static-text"), /RULE_DENIED/);
  assert.equal(decisions(project).length, 8);
  const args = ["--agent", "dev", "--args", '{"uri": "memo://a"}'];
  assert.match(project.ok("call", "c__resources", ...args), /modern has memo:\/\/a/);
  project.ok("audit", "replay");
});

test("lint names the reading of resources only if a URI may be a file's", () => {
  const project = Project.create();
  importOffering(project, "own", "legacy", "memo+v1");
  importOffering(project, "disk", "legacy", "file");
  const { stdout } = project.run("lint");
  assert.match(stdout, /UNTARGETED_ARGUMENT \S+disk__resources/);
  assert.doesNotMatch(stdout, /UNTARGETED_ARGUMENT \S+own__resources/);
});

test("a remote server's prompts, resources and questions pass as a local one's do", async (t) => {
  const [far, near] = [Project.create(), Project.create()];
  const allow = ({ run }) => Object.assign(run.mcp, { elicitation: true });
  importOffering(far, "s", "legacy");
  amend(far, "s__name", allow);
  const { url } = await serveHttp(t, far, ["--agent", "dev"]);
  near.ok("import", "--name", "r", "--agent", "dev", "--url", url);
  sign(near);
  amend(near, "r__s__name", allow);
  const answer = ({ message }) => ({ action: "accept", content: { name: message } });
  const { client, call } = await clientOf(t, "legacy", { project: near, answer });
  const { messages } = await client.getPrompt({ name: "r__prompt_s__prompt_test_simple_prompt" });
  assert.equal(messages[0].content.text, "A simple prompt.");
  const { contents } = await client.readResource({ uri: "test://static-text" });
  assert.equal(contents[0].text, "legacy has test://static-text");
  assert.match(
    succeeded(await call("r__s__name")),
    /server \\"r\\" asks.*> The server \\"s\\" asks/,
  );
});
