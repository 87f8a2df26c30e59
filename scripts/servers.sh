# Sourced after node.sh. Installs the real MCP servers that the tests drive into target/tools, at
# exact versions, and puts them last on PATH. The filesystem server is among the npm development
# tools. A suite whose server could not be installed says so.

# install_server FOLDER INSTALLER PACKAGE...: installs again only when the packages have changed.
install_server() {
  local prefix="$tools/$1" installer="$2"
  shift 2
  if [ "$(cat "$prefix/installed" 2>/dev/null)" != "$*" ]; then
    { "$installer" "$prefix" "$@" >&2 && echo "$*" >"$prefix/installed"; } ||
      echo "warning: $* could not be installed" >&2
  fi
  PATH="$PATH:$prefix/bin"
}

with_pip() { python3 -m venv "$1" && "$1/bin/pip" install --quiet "${@:2}"; }
with_uv() {
  uv venv --quiet --allow-existing --python python3 "$1" &&
    uv pip install --quiet --compile-bytecode --python "$1/bin/python" "${@:2}"
}
with_npm() { npm install --global --silent --ignore-scripts --prefix "$@"; }

install_server uv with_pip uv==0.13.15
install_server mcp-server-git with_uv mcp-server-git==2026.10.19
install_server mcp-server-fetch with_uv mcp-server-fetch==2026.10.24
# This server is archived, and does not start with a later SDK.
install_server mcp-server-sqlite with_uv mcp-server-sqlite==2025.4.25 mcp==1.30.0
install_server mcp-server-memory with_npm @modelcontextprotocol/server-memory@2026.8.31
install_server playwright-mcp with_npm @playwright/mcp@0.0.86
# No server, but the definitions by which the tests read what is sent to a collector.
install_server otlp with_uv opentelemetry-proto==1.45.2

# The coding agents. Claude Code's own script puts its native program in place.
with_claude() { with_npm "$@" && node "$1/lib/node_modules/@anthropic-ai/claude-code/install.cjs"; }
install_server claude-code with_claude @anthropic-ai/claude-code@2.1.358
install_server codex with_npm @openai/codex@0.177.3
install_server gemini-cli with_npm @google/gemini-cli@0.72.0
