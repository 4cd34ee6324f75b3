# shellcheck shell=bash
# PostgreSQL, which the tests start on loopback.

if ! compgen -G '/usr/lib/postgresql/*/bin/initdb' > /dev/null; then
    # Else Debian makes and starts a server of its own.
    mkdir -p /etc/postgresql-common/createcluster.d
    echo 'create_main_cluster = false' > /etc/postgresql-common/createcluster.d/reeve.conf
    wanted+=(postgresql)
    install_wanted
fi
