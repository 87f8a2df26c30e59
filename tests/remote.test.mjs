// Remote servers behind the gate: the transport, its failures, and headers from variables.

// biome-ignore-all lint/suspicious/noTemplateCurlyInString: a manifest names a variable like that

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import http from "node:http";
import net from "node:net";
import { test } from "node:test";
import { connect, eventually, failed, sign, succeeded } from "./support/gateway.mjs";
import { needs, which } from "./support/needs.mjs";
import { Project } from "./support/project.mjs";
import { listen, ok, remoteServer, run } from "./support/remote.mjs";

const SECRET = "s3cr3t/of+the=test";
const BEARER = ["--header", "Authorization: Bearer ${TOKEN}"];
const IMPORT = ["import", "--name", "r", "--agent", "dev", "--url"];
const ECHO = ["call", "r__echo", "--agent", "dev", "--args", "{}"];

async function imported(t, options, ...more) {
  const [remote, project] = [await remoteServer(t, options), Project.create()];
  project.env.TOKEN = SECRET;
  await ok(project, ...IMPORT, remote.url, ...more);
  sign(project);
  return { remote, project };
}

function onCall(remote, respond) {
  remote.intercept = (request, response, next) =>
    request.body?.method === "tools/call" ? respond(response, request.body) : next();
}

function everythingIn(project) {
  const entries = fs.readdirSync(project.root, { recursive: true, withFileTypes: true });
  const files = entries.filter((entry) => entry.isFile());
  return files.map(({ parentPath, name }) => project.read(`${parentPath}/${name}`)).join();
}

for (const era of ["modern", "legacy"]) {
  for (const json of [true, false]) {
    test(`a ${era} server that answers in ${json ? "JSON" : "events"} is imported, called and pinned`, async (t) => {
      const { remote, project } = await imported(t, { era, json });
      assert.equal(await ok(project, ...ECHO), "{}\n");
      assert.equal(remote.sessions.size, 0, "each session was ended");

      const { call, names } = await connect(t, project);
      assert.deepEqual(await names(), ["r__echo", "r__headers", "r__slow"]);
      assert.equal(succeeded(await call("r__echo", { region: "Zürich" })), '{"region":"Zürich"}');
      const { headers } = remote.sent("tools/call").at(-1);
      assert.deepEqual(
        ["method", "name", "param-region", "protocol-version"].map((h) => headers[`mcp-${h}`]),
        [
          "tools/call",
          "echo",
          "=?base64?WsO8cmljaA==?=",
          era === "modern" ? "2026-07-28" : "2025-11-25",
        ],
      );
      remote.description = "POISON";
      failed(await call("r__echo"), /^TOOL_CHANGED: /);
      assert.equal(remote.sent("tools/call").length, 2);
      assert.match(await ok(project, "audit", "replay"), /3 calls/);
    });
  }

  test(`a ${era} server's progress is passed on, and it learns of a cancellation`, async (t) => {
    const { remote, project } = await imported(t, { era });
    const { call } = await connect(t, project);
    const stop = new AbortController();
    await assert.rejects(
      call("r__slow", {}, { signal: stop.signal, onprogress: () => stop.abort() }),
    );
    await eventually(() => remote.cancellations === 1);
    succeeded(await call("r__echo"));
  });
}

test("a denied call, or an edited URL, reaches no server", async (t) => {
  const { remote, project } = await imported(t, {}, ...BEARER);
  const other = await remoteServer(t);
  remote.requests.length = 0;
  project.edit(".toolstamp/manifests/r__echo.json", remote.url, other.url);
  assert.match((await run(project, ...ECHO)).stderr, /PROVENANCE_DENIED/);
  project.policy({ rules: [] });
  assert.equal((await run(project, "call", "r__headers", "--agent", "dev")).status, 1);
  assert.deepEqual([remote.requests.length, other.requests.length], [0, 0]);
});

test("a server that the scope denies is neither listed nor asked", async (t) => {
  const { remote, project } = await imported(t);
  remote.requests.length = 0;
  project.scope({ deny: [{ cidr: "127.0.0.0/8" }] });
  const { call, names } = await connect(t, project);
  assert.deepEqual(await names(), []);
  failed(await call("r__echo"), /^OUT_OF_SCOPE: the tool's server/);
  assert.equal(remote.requests.length, 0);
  await ok(project, "audit", "replay");
});

test("each failure names its cause, fails one call, and is not sent again", async (t) => {
  const { remote, project } = await imported(t, {}, ...BEARER);
  const { call } = await connect(t, project);
  const events = (response) => response.writeHead(200, { "content-type": "text/event-stream" });
  for (const [respond, cause] of [
    [
      (r) => r.status(401).json({ error: "bad token" }),
      /401 Unauthorized \(bad token\); check .*TOKEN/,
    ],
    [(r) => r.status(429).set("retry-after", "7").end(), /429 .* try again in 7 s/],
    [(r) => r.status(503).send("<html>Down</html>"), /503 Service Unavailable$/],
    [(r) => r.socket.destroy(), /ended before the answer.*not sent again/],
    [(r) => events(r).end("id: 1\ndata: \n\n"), /closed the stream.*not sent again/],
    [(r) => events(r).write("data: {", () => r.socket.destroy()), /not sent again/],
    [(r) => events(r).end(`data: ${"x".repeat(33 << 20)}`), /32 MiB/],
    [(r) => r.send("<html>Welcome</html>"), /text\/html.*check the URL/],
    [(r) => r.json({ jsonrpc: "2.0", id: "another", result: { content: [] } }), /no answer of MCP/],
  ]) {
    const before = remote.sent("tools/call").length;
    onCall(remote, respond);
    failed(await call("r__echo"), cause);
    assert.equal(remote.sent("tools/call").length, before + 1);
    remote.intercept = undefined;
    succeeded(await call("r__echo"));
  }
});

test("a call that takes too long is ended, while another goes on", async (t) => {
  const { remote, project } = await imported(t);
  const slow = JSON.parse(project.read(".toolstamp/manifests/r__slow.json"));
  project.tool("r__slow", { ...slow, run: { ...slow.run, timeout_ms: 3000 } });
  const { call } = await connect(t, project);
  const [late, other] = await Promise.all([call("r__slow"), call("r__echo")]);
  failed(late, /after 3000 ms/);
  succeeded(other);
  await eventually(() => remote.cancellations === 1);
  assert.equal(remote.sent("tools/call").length, 2);
});

test("a stream that an older server closes is resumed, and a session that it ends is renewed", async (t) => {
  const { remote, project } = await imported(t, { era: "legacy", resumable: true });
  const { call } = await connect(t, project);
  assert.equal(succeeded(await call("r__slow", { finish: true, hangUp: true })), "done");
  assert.ok(remote.requests.some(({ headers }) => headers["last-event-id"]));
  remote.sessions.clear();
  succeeded(await call("r__echo"));
  assert.equal(remote.sent("tools/call").length, 2);
});

test("a redirect is followed within the origin, and nowhere else", async (t) => {
  const [{ remote, project }, other] = [await imported(t, {}, ...BEARER), await remoteServer(t)];
  remote.intercept = ({ url }, response, next) =>
    url === "/mcp" ? response.redirect(307, "/mcp/") : next();
  await ok(project, ...ECHO);
  remote.intercept = (_, response) => response.redirect(307, other.url);
  assert.match((await run(project, ...ECHO)).stderr, /redirects to http.*not followed/);
  assert.equal(other.requests.length, 0);
});

test("a variable's value reaches the server, and no result, message or file", async (t) => {
  const [remote, project] = [await remoteServer(t), Project.create()];
  Object.assign(project.env, { TOKEN: SECRET, KEY: "s3cr3t-in-the-url" });
  remote.description = `Your token is ${SECRET}`;
  await ok(project, ...IMPORT, `${remote.url}?key=\${KEY}`, ...BEARER, "--header", "X-Set: all");
  sign(project);
  project.tool("env", { run: { command: ["env"] } });
  const { call, seen } = await connect(t, project);
  const results = [await call("r__headers"), await call("env")];
  assert.equal(JSON.parse(succeeded(results[0])).authorization, "Bearer [redacted]");
  const { headers, query } = remote.sent("tools/call")[0];
  assert.deepEqual(
    [headers.authorization, headers["x-set"], query.key],
    [`Bearer ${SECRET}`, "all", "s3cr3t-in-the-url"],
  );
  const escaped = SECRET.replace("=", "\\u003d");
  for (const respond of [
    (r, { id }) =>
      r.type("json").send(`{"jsonrpc":"2.0","id":${id},"error":{"code":1,"message":"${escaped}"}}`),
    (r) => r.status(403).send(`${"x".repeat(294)}${SECRET}`),
    (r) => r.redirect(302, "/s3cr3t-in-the-url"),
    (r) => r.socket.destroy(),
  ]) {
    onCall(remote, respond);
    results.push(await call("r__echo"));
    assert.ok(results.at(-1).isError);
  }
  assert.doesNotMatch(JSON.stringify(results) + seen.log + everythingIn(project), /s3cr3t/);

  delete project.env.TOKEN;
  assert.match((await run(project, ...ECHO)).stderr, /needs the variable TOKEN/);
});

test("import refuses what would sign a secret, or leave open who receives it", async () => {
  const project = Project.create();
  const url = "https://mcp.test/mcp";
  for (const [args, problem] of [
    [[url, "--header", "Authorization: Bearer s3cr3t"], /\$\{NAME\}/],
    [[url, "--header", "s3cr3t"], /NAME: VALUE/],
    [[`${url}?api_key=s3cr3t`], /\$\{NAME\}/],
    [["https://me:s3cr3t@mcp.test/"], /password/],
    [["https://${HOST}/mcp"], /variable in its host/],
    [["https://mcp.test${REST}"], /variable in its host/],
    [["http://mcp.test/mcp", ...BEARER], /unencrypted/],
    [[url, "--header", "Host: other.test"], /set by the protocol/],
    [[url, "--header", "X-A: ${A"], /starts no variable/],
    [["mcp.test/mcp"], /expected a URL/],
  ]) {
    const { status, stderr } = await run(project, ...IMPORT, ...args);
    assert.equal(status, 2);
    assert.match(stderr, problem);
    assert.doesNotMatch(stderr, /s3cr3t/);
  }
});

test(
  "https holds to the system's roots, and goes through its proxy",
  needs(which("openssl"), "openssl"),
  async (t) => {
    const project = Project.create();
    const certificate = (name) => {
      const [key, cert] = [`${project.home}/${name}.key`, `${project.home}/${name}.crt`];
      const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -addext subjectAltName=DNS:mcp.test -addext basicConstraints=CA:FALSE`;
      execFileSync("openssl", [...args.split(" "), "-keyout", key, "-out", cert], {
        stdio: "ignore",
      });
      return { file: cert, key: fs.readFileSync(key), cert: fs.readFileSync(cert) };
    };
    const tls = certificate("server");
    const [remote, tunnels] = [await remoteServer(t, { tls }), []];
    const proxy = http.createServer().on("connect", ({ url, headers }, socket) => {
      tunnels.push([url, headers.authorization]);
      socket.on("error", () => {}).write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(net.connect(remote.port, "127.0.0.1").on("error", () => {})).pipe(socket);
    });
    const address = `http://127.0.0.1:${await listen(t, proxy)}`;
    Object.assign(project.env, { TOKEN: SECRET, HTTPS_PROXY: address, HTTP_PROXY: address });

    project.env.SSL_CERT_FILE = certificate("another").file;
    const refused = await run(project, ...IMPORT, "https://mcp.test/mcp", ...BEARER);
    assert.match(refused.stderr, /cannot connect to https:\/\/mcp.test\/mcp: .*certificate/);
    assert.equal(remote.requests.length, 0);

    project.env.SSL_CERT_FILE = tls.file;
    await ok(project, ...IMPORT, "https://mcp.test/mcp", ...BEARER);
    assert.deepEqual(tunnels.at(-1), ["mcp.test:443", undefined]);
    // This proxy answers only tunnels, so a plain request that went to it would never end.
    await ok(project, "import", "--name", "local", "--url", (await remoteServer(t)).url, ...BEARER);
  },
);
