"""Calendars for tests. The fake clock starts on Friday 2027-01-15 at 08:00 UTC."""


def event(*lines, uid="m1", title="Standup", start="20270115T080100Z", minutes=1):
    """`start` may carry parameters, as in `;VALUE=DATE:20270115`."""
    named = [*([f"UID:{uid}"] if uid else []), f"SUMMARY:{title}"]
    timed = [f"DTSTART{'' if start[0] == ';' else ':'}{start}"]
    timed += [f"DURATION:PT{minutes}M"] if minutes else []
    return "\r\n".join(["BEGIN:VEVENT", *named, *timed, *lines, "END:VEVENT"])


def calendar(*parts):
    lines = ["BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//wakeon//tests//EN", *parts]
    return "\r\n".join([*lines, "END:VCALENDAR", ""]).encode()


def zone(name, offset):
    rule = f"DTSTART:16010101T000000\r\nTZOFFSETFROM:{offset}\r\nTZOFFSETTO:{offset}"
    standard = f"BEGIN:STANDARD\r\n{rule}\r\nEND:STANDARD"
    return f"BEGIN:VTIMEZONE\r\nTZID:{name}\r\n{standard}\r\nEND:VTIMEZONE"
