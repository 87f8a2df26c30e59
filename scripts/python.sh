# Sourced after servers.sh. Installs what builds, checks and tests the Python module into
# target/tools/python, at exact versions. Its Python is `$tools/python/bin/python`.

install_tool python with_uv maturin==1.17.1 ruff==0.17.8 mypy==2.5.0 pytest==9.2.0 \
  cryptography==51.0.1 openai-agents==0.30.0 langchain==1.7.1 pydantic-ai-slim==2.84.0 cedarpy==4.12.2

# build_python [--release]: builds the native half into python/toolstamp.
build_python() {
  (cd python && VIRTUAL_ENV="$tools/python" "$tools/python/bin/maturin" develop --quiet --locked --uv "$@")
}
