// Remote servers on loopback, built on both generations of the official SDK, with its OAuth server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { Readable } from "node:stream";
import { DemoInMemoryAuthProvider } from "@modelcontextprotocol/sdk/examples/server/demoInMemoryOAuthProvider.js";
import { InMemoryEventStore } from "@modelcontextprotocol/sdk/examples/shared/inMemoryEventStore.js";
import {
  InvalidGrantError,
  InvalidTokenError,
} from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { mcpAuthRouter } from "@modelcontextprotocol/sdk/server/auth/router.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { Server as OlderServer } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { BINARY } from "./needs.mjs";

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const ABOUT = [{ name: "test", version: "1" }, { capabilities: { tools: {} } }];
const REGION = { region: { type: "string", "x-mcp-header": "Region" } };

/** Like `project.run`, but servers in this process go on answering. */
export async function run(project, ...args) {
  const child = spawn(BINARY, args, { cwd: project.root, env: project.env });
  const [stdout, stderr] = [child.stdout.toArray(), child.stderr.toArray()];
  const [status] = await once(child, "close");
  return { status, stdout: (await stdout).join(""), stderr: (await stderr).join("") };
}

export async function ok(project, ...args) {
  const { status, stdout, stderr } = await run(project, ...args);
  assert.equal(status, 0, `toolstamp ${args.join(" ")}\n${stdout}${stderr}`);
  return stdout;
}

/** Listens on a free port until the test ends, and gives the port. */
export async function listen(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

/**
 * `era` is `modern` (stateless only) or `legacy` (sessions only). The result's `intercept` may be
 * set to a middleware, and its `description` changed.
 */
export async function remoteServer(t, { era = "modern", json, resumable, oauth, tls } = {}) {
  const app = createMcpExpressApp({ allowedHosts: ["127.0.0.1", "mcp.test"] });
  const port = await listen(t, tls ? https.createServer(tls, app) : http.createServer(app));
  const remote = {
    port,
    url: `${tls ? "https" : "http"}://127.0.0.1:${port}/mcp`,
    description: "A tool.",
    requests: [],
    sessions: new Map(),
    cancellations: 0,
    sent: (method) => remote.requests.filter(({ body }) => body?.method === method),
  };
  app.use((request, response, next) => {
    remote.requests.push(request);
    return remote.intercept ? remote.intercept(request, response, next) : next();
  });
  if (oauth) remote.issuer = protect(app, new URL(remote.url));
  const serve = era === "modern" ? stateless(remote, json) : stateful(remote, json, resumable);
  app.all("/mcp", serve);
  return remote;
}

function handlers(remote) {
  const tools = {
    echo: (args) => text(JSON.stringify(args)),
    headers: () => text(JSON.stringify(remote.sent("tools/call").at(-1).headers)),
    async slow({ finish, hangUp }, { signal, notify, _meta, closeSSEStream }) {
      signal.addEventListener("abort", () => remote.cancellations++);
      const params = { progressToken: _meta.progressToken, progress: 1 };
      await notify({ method: "notifications/progress", params });
      if (hangUp) closeSSEStream();
      return new Promise((resolve) => finish && setTimeout(resolve, 100, text("done")));
    },
  };
  const definition = (name) => ({
    name,
    description: name === "echo" ? remote.description : "A tool.",
    inputSchema: { type: "object", properties: name === "echo" ? REGION : {} },
  });
  return {
    list: () => ({ tools: Object.keys(tools).map(definition) }),
    call: ({ params }, context) => tools[params.name](params.arguments, context),
  };
}

function stateless(remote, json) {
  const { list, call } = handlers(remote);
  const create = () => {
    const server = new Server(...ABOUT);
    server.setRequestHandler("tools/list", list);
    server.setRequestHandler("tools/call", (request, context) => call(request, context.mcpReq));
    return server;
  };
  const handler = createMcpHandler(create, {
    legacy: "reject",
    responseMode: json ? "json" : "sse",
  });
  return async ({ method, headers, body }, response) => {
    const gone = new AbortController();
    response.on("close", () => response.writableFinished || gone.abort());
    const options = { method, headers, body: JSON.stringify(body), signal: gone.signal };
    const reply = await handler.fetch(new Request(remote.url, options));
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    Readable.from(reply.body ?? []).pipe(response);
  };
}

function stateful(remote, json, resumable) {
  const { list, call } = handlers(remote);
  return async (request, response) => {
    const id = request.headers["mcp-session-id"];
    let transport = remote.sessions.get(id);
    if (id && !transport) return response.status(404).end();
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: json,
        ...(resumable && { eventStore: new InMemoryEventStore(), retryInterval: 50 }),
        onsessioninitialized: (id) => remote.sessions.set(id, transport),
        onsessionclosed: (id) => remote.sessions.delete(id),
      });
      const server = new OlderServer(...ABOUT);
      server.setRequestHandler(ListToolsRequestSchema, list);
      server.setRequestHandler(CallToolRequestSchema, (request, extra) =>
        call(request, { ...extra, notify: extra.sendNotification }),
      );
      await server.connect(transport);
    }
    await transport.handleRequest(request, response, request.body);
  };
}

/** The SDK's demonstration issuer, with refresh tokens that work once. */
class Issuer extends DemoInMemoryAuthProvider {
  access = new Map();
  refresh = new Map();
  life = 3600;
  refreshes = 0;

  async exchangeAuthorizationCode(_client, code) {
    const { scopes, resource } = this.codes.get(code).params;
    return this.grant({ scopes, resource });
  }

  async exchangeRefreshToken(_client, token, _scopes, resource) {
    const granted = this.refresh.get(token);
    if (!this.refresh.delete(token)) throw new InvalidGrantError("Spent");
    assert.equal(String(resource), String(granted.resource));
    this.refreshes++;
    return this.grant(granted);
  }

  async verifyAccessToken(token) {
    if (!this.access.has(token)) throw new InvalidTokenError("Unknown token");
    return { token, expiresAt: Date.now() / 1000 + 3600, ...this.access.get(token) };
  }

  grant(granted) {
    const [access_token, refresh_token] = [randomUUID(), randomUUID()];
    this.access.set(access_token, granted);
    this.refresh.set(refresh_token, granted);
    return { access_token, refresh_token, token_type: "bearer", expires_in: this.life };
  }
}

function protect(app, url) {
  const provider = new Issuer((resource) => String(resource) === String(url));
  const issuerUrl = new URL(url.origin);
  app.use(
    mcpAuthRouter({ provider, issuerUrl, resourceServerUrl: url, scopesSupported: ["read"] }),
  );
  const resourceMetadataUrl = `${url.origin}/.well-known/oauth-protected-resource/mcp`;
  app.use("/mcp", requireBearerAuth({ verifier: provider, resourceMetadataUrl }));
  return provider;
}
