# shellcheck shell=bash
# Dovecot and aiosmtpd, which the tests of the mail channel start on loopback.

if ! [[ -x /usr/lib/dovecot/imap ]]; then
    # Debian starts a server as it installs it, unless its unit is masked and the run level excludes it.
    mkdir -p /etc/systemd/system
    ln -sf /dev/null /etc/systemd/system/dovecot.service
    ln -sf /dev/null /etc/systemd/system/dovecot.socket
    wanted+=(dovecot-imapd)
    RUNLEVEL=1 install_wanted
fi

if ! /opt/reeve-test/mail/bin/python -c 'import aiosmtpd' 2> /dev/null; then
    python3 -m venv /opt/reeve-test/mail
    /opt/reeve-test/mail/bin/pip install --quiet aiosmtpd==1.4.6
fi
