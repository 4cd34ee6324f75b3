# shellcheck shell=bash
# The toolchains whose builds are compared inside and outside the sandbox.

toolchains=/opt/reeve-test/toolchains

want default-jdk-headless command -v javac
want maven command -v mvn
# Debian's offline Maven repository.
for package in libmaven-compiler-plugin-java libmaven-resources-plugin-java libsurefire-java junit4; do
    want "$package" dpkg -s "$package"
done
install_wanted

[[ -x $toolchains/go/bin/go ]] || from_conda_forge "$toolchains/go" go-nocgo
[[ -x $toolchains/gradle/bin/gradle ]] || from_conda_forge "$toolchains/gradle" --no-deps gradle=9.2.1
if [[ ! -x $toolchains/python/bin/poetry ]]; then
    python3 -m venv "$toolchains/python"
    "$toolchains/python/bin/pip" install --quiet uv poetry
fi
[[ -x $toolchains/node/bin/yarn ]] ||
    npm install --global --prefix "$toolchains/node" --no-audit --no-fund pnpm@10 yarn@1
