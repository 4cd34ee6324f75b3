# shellcheck shell=bash
# A real forge, and with it an OCI registry.

[[ -x /opt/reeve-test/gitea/bin/gitea ]] || from_conda_forge /opt/reeve-test/gitea --no-deps gitea=1.25.5
