# shellcheck shell=bash
# An independent reader of calendars, whose answers the tests expect.

calendar_prefix=/opt/reeve-test/calendar
calendar_packages=(
    icalendar==7.3.3 python-dateutil==4.0.0 recurring-ical-events==3.10.3 tzdata==2026.6 x-wr-timezone==3.0.0
)
if [[ $(cat "$calendar_prefix/installed" 2> /dev/null) != "${calendar_packages[*]}" ]]; then
    want python3-venv python3 -c 'import ensurepip'
    install_wanted
    python3 -m venv "$calendar_prefix"
    "$calendar_prefix/bin/pip" install --quiet --disable-pip-version-check "${calendar_packages[@]}"
    echo "${calendar_packages[*]}" > "$calendar_prefix/installed"
fi
