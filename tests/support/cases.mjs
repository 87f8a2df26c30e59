// Turns the decision cases in tests/cases into projects on disk.

import fs from "node:fs";
import { dirname, join } from "node:path";
import { REPOSITORY } from "./needs.mjs";
import { digest, Key, manifest, Project, policy } from "./project.mjs";

export function groups() {
  const folder = join(REPOSITORY, "tests/cases");
  const files = fs.readdirSync(folder).filter((name) => name.endsWith(".json"));
  return files.flatMap((name) => JSON.parse(fs.readFileSync(join(folder, name), "utf8")));
}

/** A group's project, its calls, and the same as plain data for a host with no file system. */
export function build(group) {
  const project = new Project();
  const write = (path, name, usual, document) => {
    const signed = {
      signed: () => project.key.sign(document),
      stranger: () => new Key().sign(document),
      edited: () => ({ ...project.key.sign(document), signed_at: "2026-01-02T00:00:00Z" }),
      unsigned: () => document,
    }[group.signing?.[name] ?? usual]();
    return project.read(project.write(`.toolstamp/${path}.json`, signed));
  };
  project.write(".toolstamp/trust/test.pub", project.key.pem);
  const rules = [{ id: "all", effect: "allow" }];
  const scope = { kind: "toolstamp/scope/v1", ...group.scope };
  const memory = {
    root: project.root,
    trust: [project.key.pem],
    policy: write("policy", "policy", "unsigned", policy({ rules, ...group.policy })),
    scope: group.scope && write("scope", "scope", "signed", scope),
    manifests: { tool: write("manifests/tool", "tool", "signed", manifest("tool", group.tool)) },
    links: {},
    digests: {},
  };
  for (const [path, text] of Object.entries(group.files ?? {})) {
    memory.digests[project.write(path, text)] = digest(text);
  }
  for (const [path, content] of Object.entries(group.links ?? {})) {
    fs.mkdirSync(dirname(project.path(path)), { recursive: true });
    fs.symlinkSync(content, project.path(path));
    memory.links[project.path(path)] = content;
  }
  const calls = Object.entries(group.calls).flatMap(([reason, named]) =>
    Object.entries(named).map(([name, args]) => ({
      name: `${group.about}: ${name}`,
      reason,
      tool: group.called ?? "tool",
      agent: group.agent ?? "dev",
      text: (typeof args === "string" ? args : JSON.stringify(args)).replace("$ROOT", project.root),
    })),
  );
  return { project, calls, memory };
}
