// Two sites, their names, and a project whose scope allows the first.

import { createHash } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { certificate, finished, nameServer, site } from "../support/island.mjs";
import { BINARY } from "../support/needs.mjs";
import { Project, temporaryFolder } from "../support/project.mjs";

export const names = { "good.test": "127.0.0.2", "other.test": "127.0.0.3" };
export const asked = await nameServer(names);
/** The files that both sites serve. */
export const files = temporaryFolder();

const tls = certificate(["good.test", "other.test"]);

async function handle(request, response) {
  const url = new URL(request.url, "http://site.test");
  const file = join(files, url.pathname.replace(/\/$/, "/index.html"));
  if (url.pathname === "/redirect") {
    response.writeHead(302, { location: url.searchParams.get("to") }).end();
  } else if (url.pathname === "/digest") {
    const hash = createHash("sha256");
    for await (const chunk of request) hash.update(chunk);
    response.end(hash.digest("hex"));
  } else if (url.pathname === "/") {
    response.end(`hello from ${request.socket.localAddress}`);
  } else if (fs.existsSync(file)) {
    const type = file.endsWith(".html") ? "text/html" : "application/octet-stream";
    response.writeHead(200, { "content-type": type }).end(fs.readFileSync(file));
  } else {
    response.writeHead(404).end();
  }
}

export const good = await site("127.0.0.2", tls, handle);
export const other = await site("127.0.0.3", tls, handle);

/** The sites are on loopback, so their addresses need an entry too. */
export const GOOD = [{ host: "good.test" }, { host: "127.0.0.2" }];
export const NODE = { path: dirname(dirname(process.execPath)), access: "read" };

const TRUST = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "GIT_SSL_CAINFO",
  "NODE_EXTRA_CA_CERTS",
  "PIP_CERT",
];

export function projectWith(allow = GOOD, { deny = [], policy = {} } = {}) {
  const project = Project.create();
  project.policy({ rules: [{ id: "all", effect: "allow" }], network: "scope", ...policy });
  project.scope({ allow: [{ path: ".", access: "write" }, ...allow], deny });
  const trusted = project.write("site.crt", tls.cert);
  for (const name of TRUST) project.env[name] = trusted;
  for (const seen of [asked, good, other]) seen.length = 0;
  return project;
}

/** Calls a networked tool that runs this script. Returns what `call --json` prints. */
export async function script(project, text, { run = {}, before = [] } = {}) {
  project.tool("sh", {
    capabilities: ["net", "fs.write"],
    run: { command: ["sh", "-c", text], env: TRUST, paths: [NODE], timeout_ms: 240_000, ...run },
  });
  const [program, ...args] = [...before, BINARY, "call", "sh", "--agent", "dev", "--json"];
  const { stdout, stderr } = await finished(program, args, { cwd: project.root, env: project.env });
  if (!stdout) throw new Error(stderr);
  return { ...JSON.parse(stdout), warnings: stderr };
}

/** An outcome's hosts, as `+host:port` if allowed and `-host:port` if refused. */
export function hosts({ outcome }) {
  const text = ({ host, port, allowed }) =>
    `${allowed ? "+" : "-"}${host}${port ? `:${port}` : ""}`;
  return (outcome.hosts ?? []).map(text);
}
