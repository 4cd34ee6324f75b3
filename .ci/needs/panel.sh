# shellcheck shell=bash
# A real browser, and the library that drives it.

want chromium command -v chromium
want fonts-inter dpkg -s fonts-inter
want nodejs command -v node
want npm command -v npm
install_wanted
playwright_version=1.66.1
grep -qs "\"version\": \"$playwright_version\"" /opt/reeve-test/panel/node_modules/playwright-core/package.json ||
    npm install --prefix /opt/reeve-test/panel --no-audit --no-fund --ignore-scripts \
        "playwright-core@$playwright_version"
