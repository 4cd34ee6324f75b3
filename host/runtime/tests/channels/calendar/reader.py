"""Prints what recurring-ical-events makes of the calendar on standard input: reader.py FROM TO."""

import json
import sys
from datetime import UTC, date, datetime, time

import icalendar
import recurring_ical_events  # type: ignore[import-untyped]


def main() -> None:
    first, end = (date.fromisoformat(day) for day in sys.argv[1:])
    calendar = icalendar.Calendar.from_ical(sys.stdin.buffer.read())
    found = []
    for event in recurring_ical_events.of(calendar).between(first, end):
        start = event["DTSTART"].dt
        if not isinstance(start, datetime):
            start = datetime.combine(start, time())
        # It also lists what is cancelled, and what began earlier and is still going on.
        if event.get("STATUS") == "CANCELLED" or start.date() < first:
            continue
        start = start.replace(tzinfo=start.tzinfo or UTC)
        # By way of the instant, so that a time in a gap is written as the clock shows it.
        start = datetime.fromtimestamp(start.timestamp(), start.tzinfo)
        written = start.isoformat().replace("+00:00", "Z")
        found.append(f"{written} {event['SUMMARY'].strip()}")
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
