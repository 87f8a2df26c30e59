# Sourced after rust.sh. Puts Node 22 or later on PATH, which the SDKs under test need, and
# installs the npm development tools.

has_node() {
  node -e 'process.exit(Number.parseInt(process.versions.node) >= 22 ? 0 : 1)' 2>/dev/null
}

if ! has_node && ! conda_install node nodejs=24; then
  command -v npm >/dev/null || { echo "error: install Node from https://nodejs.org" >&2; exit 2; }
  echo "warning: this Node is older than 22, so the suites that need a newer one are skipped" >&2
fi
[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --ignore-scripts
