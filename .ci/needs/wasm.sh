# shellcheck shell=bash
# The compiler that built the committed components.

if [[ $REEVE_WASM_RUSTC == "$wasm_prefix/bin/rustc" && ! -x $REEVE_WASM_RUSTC ]]; then
    version=$(awk '$1 == "compiler" { print $3 }' plugins/dist/worker.sum)
    from_conda_forge "$wasm_prefix" --no-deps "rust=$version" "rust-std-wasm32-unknown-unknown=$version" \
        "rust-std-$(uname -m)-unknown-linux-gnu=$version"
fi
