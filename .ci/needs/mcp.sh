# shellcheck shell=bash
# The reference MCP server.

want nodejs command -v node
want npm command -v npm
install_wanted
mcp_version=2026.8.31
grep -qs "\"version\": \"$mcp_version\"" /opt/reeve-test/mcp/node_modules/@modelcontextprotocol/server-everything/package.json ||
    npm install --prefix /opt/reeve-test/mcp --no-audit --no-fund --ignore-scripts \
        "@modelcontextprotocol/server-everything@$mcp_version"
