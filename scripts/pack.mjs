// Packs the npm package, and the package that holds this platform's binary.
// Usage: node scripts/pack.mjs BINARY FOLDER

import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";

const PLATFORMS = ["darwin-arm64", "darwin-x64", "linux-arm64", "linux-x64"];

const [binary, destination] = process.argv.slice(2).map((path) => resolve(path));
process.chdir(join(import.meta.dirname, ".."));
const { scripts, devDependencies, ...about } = JSON.parse(fs.readFileSync("package.json", "utf8"));
const { version, license } = about;
const own = (pattern) => fs.globSync(pattern).map((path) => [path, path]);

// A checkout names none of these, so that an install from git asks no registry for them.
const optionalDependencies = Object.fromEntries(
  PLATFORMS.map((platform) => [`@toolstamp/${platform}`, version]),
);
pack({ ...about, optionalDependencies }, own([...about.files, "README.md"]));

const platform = `${process.platform}-${process.arch}`;
pack(
  {
    name: `@toolstamp/${platform}`,
    version,
    description: `The toolstamp binary for ${platform}`,
    license,
    os: [process.platform],
    cpu: [process.arch],
    preferUnplugged: true,
  },
  [[binary, "toolstamp"], ...own("LICENSE-*")],
);

function pack(manifest, files) {
  const folder = fs.mkdtempSync(join(tmpdir(), "toolstamp-"));
  try {
    for (const [from, to] of files) fs.cpSync(from, join(folder, to), { recursive: true });
    fs.writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
    execFileSync("npm", ["pack", "--silent", "--pack-destination", destination], { cwd: folder });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}
