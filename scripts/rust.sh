# Sourced from the repository's root. Puts Rust 1.95 or later on PATH: as installed, by rustup, or
# from conda-forge into target/tools.

tools="$PWD/target/tools"

# conda_install NAME PACKAGE...: installs the packages once, and puts them first on PATH.
conda_install() {
  local prefix="$tools/$1" conda
  shift
  if [ ! -d "$prefix/conda-meta" ]; then
    conda="$(command -v micromamba || command -v mamba || command -v conda)" || return 1
    "$conda" create --quiet --yes --prefix "$prefix" --channel conda-forge "$@" >&2 || return 1
  fi
  PATH="$prefix/bin:$PATH"
}

has_rust() {
  local minor
  minor="$(rustc --version 2>/dev/null | cut -d. -f2)" && [ "${minor:-0}" -ge 95 ]
}

[ ! -d "$HOME/.cargo/bin" ] || PATH="$PATH:$HOME/.cargo/bin"
if ! has_rust && command -v rustup >/dev/null && rustup toolchain install stable; then
  export RUSTUP_TOOLCHAIN=stable
fi
if ! has_rust && ! conda_install rust rust=1.96.0 rust-std-wasm32-unknown-unknown=1.96.0; then
  echo "error: Toolstamp needs Rust 1.95 or later; install it from https://rustup.rs" >&2
  exit 2
fi
