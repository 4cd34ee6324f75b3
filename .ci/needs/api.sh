# shellcheck shell=bash
# An identity provider, a tester of OpenAPI documents, and a reader of metrics.

api_prefix=/opt/reeve-test/api
api_packages=(authlib==1.6.12 oidc-provider-mock==0.3.4 prometheus-client==0.27.0 schemathesis==4.32.5)
if [[ $(cat "$api_prefix/installed" 2> /dev/null) != "${api_packages[*]}" ]]; then
    python3 -m venv "$api_prefix"
    "$api_prefix/bin/pip" install --quiet --disable-pip-version-check --no-compile "${api_packages[@]}"
    echo "${api_packages[*]}" > "$api_prefix/installed"
fi
