# shellcheck shell=bash
# The licence checker, a pseudo-terminal for the wizard, and the checker of systemd units.

want bsdutils command -v script
want systemd command -v systemd-analyze
install_wanted
[[ -x /opt/reeve-test/deny/bin/cargo-deny ]] || from_conda_forge /opt/reeve-test/deny cargo-deny=0.19.0
