// `toolstamp login`, against the official SDK's OAuth server.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { withBrowser } from "./support/consent.mjs";
import { connect, eventually, failed, sign, succeeded } from "./support/gateway.mjs";
import { BINARY, needs, REPOSITORY } from "./support/needs.mjs";
import { digest, Project } from "./support/project.mjs";
import { ok, remoteServer, run } from "./support/remote.mjs";

const ECHO = ["call", "r__echo", "--agent", "dev", "--args", "{}"];

const folder = (project) => join(project.home, ".config/toolstamp/logins");
const file = (project, { url }) => join(folder(project), `${digest(url).slice(7)}.json`);

async function loggedIn(t, era) {
  const remote = await remoteServer(t, { oauth: true, era });
  const project = withBrowser(Project.create());
  const command = ["import", "--name", "r", "--agent", "dev", "--url", remote.url];
  assert.ok((await run(project, ...command)).stderr.includes(`toolstamp login '${remote.url}'`));
  await ok(project, "login", remote.url);
  await ok(project, ...command);
  sign(project);
  return { remote, project };
}

/** Starts a login with no browser, and gives the page that it names. */
async function waiting(t, project, remote) {
  const login = spawn(BINARY, ["login", remote.url, "--no-browser"], { env: project.env });
  t.after(() => login.kill());
  const said = { text: "" };
  login.stderr.on("data", (text) => {
    said.text += text;
  });
  await eventually(() => said.text.includes("paste"));
  return { login, said, page: new URL(said.text.match(/http\S+/)[0]) };
}

for (const era of ["modern", "legacy"]) {
  test(`a login to a ${era} server is used, kept private, and forgotten`, async (t) => {
    const { remote, project } = await loggedIn(t, era);
    const { call } = await connect(t, project);
    assert.equal(
      JSON.parse(succeeded(await call("r__headers"))).authorization,
      "Bearer [redacted]",
    );
    const modes = [folder(project), file(project, remote)].map(
      (at) => fs.statSync(at).mode & 0o777,
    );
    assert.deepEqual(modes, [0o700, 0o600]);

    await ok(project, "login", "r", "--forget");
    failed(await call("r__echo"), /401 .*toolstamp login/);
    await ok(project, "login", "r");
    succeeded(await call("r__echo"));
  });
}

test("a token goes only to the URL that it is for", async (t) => {
  const [{ project }, other] = [await loggedIn(t), await remoteServer(t)];
  await ok(project, "import", "--name", "other", "--url", other.url);
  assert.deepEqual(
    new Set(other.requests.map(({ headers }) => headers.authorization)),
    new Set([undefined]),
  );
});

test("a token that is due is refreshed once, however many processes need it", async (t) => {
  const { remote, project } = await loggedIn(t);
  const login = JSON.parse(project.read(file(project, remote)));
  project.write(file(project, remote), { ...login, refresh_at: 0 });
  await Promise.all(Array.from({ length: 4 }, () => ok(project, ...ECHO)));
  assert.equal(remote.issuer.refreshes, 1);
});

test("a revoked token is refreshed before the call, and a revoked login says what to do", async (t) => {
  const { remote, project } = await loggedIn(t);
  const { call } = await connect(t, project);
  succeeded(await call("r__echo"));
  remote.issuer.access.clear();
  succeeded(await call("r__echo"));
  assert.equal(remote.sent("tools/call").length, 2);
  remote.issuer.access.clear();
  remote.issuer.refresh.clear();
  failed(await call("r__echo"), /toolstamp login .*expired or was revoked/);
});

test("a stored login of the first format is moved, refreshed and used", async (t) => {
  const { remote, project } = await loggedIn(t);
  const { client_id, refresh_token } = JSON.parse(project.read(file(project, remote)));
  const sample = fs.readFileSync(join(REPOSITORY, "tests/formats/v2/login.json"), "utf8");
  const here = sample.replaceAll("https://mcp.example.test", new URL(remote.url).origin);
  project.write(file(project, remote), { ...JSON.parse(here), client_id, refresh_token });
  const earlier = join(project.home, ".local/state/toolstamp");
  fs.mkdirSync(earlier, { recursive: true });
  fs.renameSync(folder(project), join(earlier, "logins"));
  await ok(project, ...ECHO);

  project.write(file(project, remote), here.replace('"scopes"', '"s3cr3t"'));
  assert.match((await run(project, ...ECHO)).stderr, /\.json is damaged; log in again\n$/);
  await ok(project, "login", "r");
  await ok(project, ...ECHO);
});

test(
  "a confined tool cannot read the logins, even with the home folder in scope",
  needs(process.platform === "linux", "Linux"),
  async (t) => {
    const { remote, project } = await loggedIn(t);
    project.write(join(project.home, "note"), "readable");
    project.scope({ allow: [{ path: project.home, access: "write" }] });
    const command = ["cat", join(project.home, "note"), file(project, remote)];
    project.tool("cat", { capabilities: ["fs.write"], run: { command } });
    const { status, stdout } = await run(project, "call", "cat", "--agent", "dev");
    assert.deepEqual([status, stdout], [3, "readable"]);
  },
);

test("a visit with another state is turned away, and the right address can be pasted", async (t) => {
  const [remote, project] = [await remoteServer(t, { oauth: true }), Project.create()];
  const { login, page } = await waiting(t, project, remote);
  assert.equal(page.searchParams.get("code_challenge_method"), "S256");
  const stray = await fetch(`${page.searchParams.get("redirect_uri")}?code=a&state=b`);
  assert.equal(stray.status, 400);
  const consent = await fetch(page, { redirect: "manual" });
  login.stdin.write(`${consent.headers.get("location")}\n`);
  assert.deepEqual(await once(login, "exit"), [0, null]);
  assert.ok(fs.existsSync(file(project, remote)));
});

test("a login that cannot go on says why, and stores nothing", async (t) => {
  const [remote, open] = [await remoteServer(t, { oauth: true }), await remoteServer(t)];
  const project = withBrowser(Project.create());
  for (const [args, problem] of [
    [[remote.url, "--issuer", "https://issuer.test"], /issuer/],
    [[open.url], /asks for no login/],
    [["http://mcp.test/mcp"], /needs https/],
    [["r"], /no signed tool/],
  ]) {
    assert.match((await run(project, "login", ...args)).stderr, problem);
  }
  const { login, said, page } = await waiting(t, project, remote);
  const { redirect_uri, state } = Object.fromEntries(page.searchParams);
  const closed = once(login, "close");
  await fetch(`${redirect_uri}?error=access_denied&state=${state}`);
  await closed;
  assert.match(said.text, /refused: "access_denied"/);
  assert.ok(!fs.existsSync(file(project, remote)));
});
