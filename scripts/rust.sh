# Sourced from the repository's root. Puts Rust 1.95 or later on PATH: as installed, by rustup, or
# from conda-forge into target/tools.

. scripts/tools.sh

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
