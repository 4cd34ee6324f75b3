# shellcheck shell=bash
# The compilers of Python, TypeScript and C plugins, and the linters of `.ci/lint-scripts`.

sdks=/opt/reeve-test/sdks
mkdir -p "$sdks/node"

for package in clang lld wasi-libc libclang-rt-dev-wasm32; do
    want "$package" dpkg -s "$package"
done
install_wanted

if ! cmp -s sdk/python/requirements-dev.txt "$sdks/python/installed"; then
    python3 -m venv "$sdks/python"
    "$sdks/python/bin/pip" install --quiet --requirement sdk/python/requirements-dev.txt
    cp sdk/python/requirements-dev.txt "$sdks/python/installed"
fi

if ! cmp -s sdk/typescript/package-lock.json "$sdks/node/installed"; then
    cp sdk/typescript/package{,-lock}.json "$sdks/node"
    npm ci --prefix "$sdks/node" --no-audit --no-fund
    cp sdk/typescript/package-lock.json "$sdks/node/installed"
fi
