import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.adapters.calendars import calendar, event, zone
from wakeon import RequestRefused
from wakeon.adapters.calendar.agenda import Agenda
from wakeon.adapters.contract import CouldNotLook

VENDORS = Path(__file__).parents[3] / "shared/data/providers/ics"
DAILY = "RRULE:FREQ=DAILY"
BERLIN = ";TZID=Europe/Berlin:"
SERIES = event(DAILY, start=f"{BERLIN}20270101T100000")
TODAY = f"RECURRENCE-ID{BERLIN}20270115T100000"


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def utc(seconds):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M}"


def choose(*parts, now="2027-01-15 08:00", edge="start", title="Standup", zone=None):
    return Agenda(calendar(*parts), zone).by_title(title, edge, at(now))


def follow(before, *after):
    """Where the occurrence that was pinned in one calendar starts in another."""
    found = Agenda(calendar(*after), "UTC").find(choose(before, zone="UTC").slot)
    return None if found is None or found.is_cancelled else utc(found.start)


@pytest.mark.parametrize(
    ("now", "edge", "start"),
    [
        ("2027-01-15 08:00", "start", "2027-01-15 09:00"),
        ("2027-01-15 09:00", "start", "2027-01-16 09:00"),
        ("2027-01-15 09:00", "end", "2027-01-15 09:00"),
        ("2027-01-15 09:01", "end", "2027-01-16 09:00"),
        ("2027-03-27 12:00", "start", "2027-03-28 08:00"),
    ],
)
def test_a_series_pins_its_next_occurrence(now, edge, start):
    assert utc(choose(SERIES, now=now, edge=edge).start) == start


def test_a_cancelled_occurrence_is_passed_over():
    cancelled = event(TODAY, "STATUS:CANCELLED", start=f"{BERLIN}20270115T100000")
    assert utc(choose(SERIES, cancelled).start) == "2027-01-16 09:00"


@pytest.mark.parametrize(
    ("after", "start"),
    [
        ([SERIES, event(TODAY, start="20270115T150000Z")], "2027-01-15 15:00"),
        ([event(TODAY, start="20290601T070000Z"), SERIES], "2029-06-01 07:00"),
        (
            [SERIES, event("RECURRENCE-ID:20270115T090000Z", start="20270116T090000Z")],
            "2027-01-16 09:00",
        ),
        (
            [
                SERIES,
                event(TODAY, "SEQUENCE:2", start="20270115T120000Z"),
                event(TODAY, "SEQUENCE:1", start="20270115T110000Z"),
            ],
            "2027-01-15 12:00",
        ),
        (
            [
                SERIES,
                event(
                    f"RECURRENCE-ID;RANGE=THISANDFUTURE{BERLIN}20270105T100000",
                    start=f"{BERLIN}20270112T110000",
                ),
            ],
            "2027-01-22 10:00",
        ),
        ([event(DAILY, start=f"{BERLIN}20270101T113000", title="Renamed")], "2027-01-15 10:30"),
        ([SERIES, event(TODAY, "STATUS:CANCELLED", start="20270115T090000Z")], None),
        ([event(DAILY, "EXDATE:20270115T090000Z", start=f"{BERLIN}20270101T100000")], None),
        ([event(DAILY, "EXDATE;VALUE=DATE:20270115", start=f"{BERLIN}20270101T100000")], None),
        ([event(f"{DAILY};COUNT=3", start=f"{BERLIN}20270101T100000")], None),
        (
            [
                event(DAILY, "STATUS:CANCELLED", start=f"{BERLIN}20270101T100000"),
                event(TODAY, start="20270115T150000Z"),
            ],
            None,
        ),
        (["METHOD:CANCEL", SERIES], None),
        ([event(uid="another")], None),
    ],
)
def test_an_occurrence_is_followed_or_known_to_be_cancelled(after, start):
    assert follow(SERIES, *after) == start


def test_another_occurrence_on_the_day_is_not_taken_for_a_cancelled_one():
    twice, start = f"{DAILY};BYHOUR=9,15", "20270101T090000Z"
    assert (
        follow(event(twice, start=start), event(twice, "EXDATE:20270115T090000Z", start=start))
        is None
    )


@pytest.mark.parametrize("lines", [(), (DAILY,)])
def test_a_single_meeting_is_followed_by_its_uid(lines):
    assert follow(event(), event(*lines, start="20280301T090000Z")) == "2028-03-01 09:00"


def test_each_calendar_keeps_its_own_custom_zone():
    meeting = event(start=";TZID=Customized Time Zone:20270115T180000")
    starts = [
        utc(choose(zone("Customized Time Zone", offset), meeting).start)
        for offset in ("+0200", "-0500")
    ]
    assert starts == ["2027-01-15 16:00", "2027-01-15 23:00"]


@pytest.mark.parametrize(
    ("start", "declared", "configured", "expected"),
    [
        (";VALUE=DATE:20270116", [], "Asia/Tokyo", "2027-01-15 15:00"),
        (";VALUE=DATE:20270116", ["X-WR-TIMEZONE:Europe/Berlin"], None, "2027-01-15 23:00"),
        (";VALUE=DATE:20270116", ["X-WR-TIMEZONE:UTC"], "Asia/Tokyo", "2027-01-15 15:00"),
        ("20270115T060000", [], "America/New_York", "2027-01-15 11:00"),
        (";TZID=Tokyo Standard Time:20270115T180000", [], None, "2027-01-15 09:00"),
    ],
)
@pytest.mark.parametrize("lines", [(), (DAILY,)])
def test_zones(start, declared, configured, expected, lines):
    found = choose(*declared, event(*lines, start=start, minutes=0), zone=configured)
    assert (utc(found.start), found.in_machine_zone) == (expected, False)
    assert found.end - found.start == (86_400 if "DATE" in start else 0)


def test_with_no_zone_at_all_it_is_the_machines(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-3")
        time.tzset()
        found = choose(event(start="20270115T120000"))
    time.tzset()
    assert (utc(found.start), found.in_machine_zone) == ("2027-01-15 09:00", True)


@pytest.mark.parametrize(
    ("meeting", "cause"),
    [
        (event(start=";TZID=Mars Time:20270115T100000"), "`Mars Time` is unknown"),
        (event("RRULE:FREQ=SECONDLY", start="19700101T000000Z"), "24 times a day"),
        (event("RRULE:FREQ=DAILY;INTERVAL=0"), "INTERVAL"),
        (event("RRULE:FREQ=HOURLY;BYSETPOS=2"), "BYSETPOS needs"),
        (event("RRULE:FREQ=HOURLY", start="16010101T000000Z"), "before 1970"),
        (event(*[DAILY] * 5), "more than 4 RRULE"),
        (event(DAILY, "EXRULE:FREQ=WEEKLY"), "use EXDATE"),
        (event(DAILY, "EXDATE;TZID=Mars Time:20270115T100000"), "`Mars Time` is unknown"),
        (event("RRULE:FREQ=OFTEN"), "malformed"),
        (event(DAILY, "EXDATE:never"), "malformed"),
        (event(start="tomorrow"), "malformed"),
    ],
)
def test_a_broken_meeting_is_reported_and_harms_no_other(meeting, cause):
    with pytest.raises(CouldNotLook, match=cause):
        choose("X-WR-TIMEZONE:UTC", meeting)
    assert choose(meeting, event(uid="m2", title="Retro"), title="Retro").title == "Retro"
    assert isinstance(Agenda(calendar(meeting), None).find(choose(event()).slot), CouldNotLook)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"<html>Sign in</html>",
        calendar(event())[:-8],
        calendar(event()) + b"BEGIN:VCALENDAR\r\nVERSION:2",
        calendar(event()).replace(b"END:VEVENT", b""),
        calendar(event()).replace(b"BEGIN:VEVENT", b""),
        calendar(event()).decode().encode("utf-16"),
    ],
)
def test_a_damaged_document_is_not_an_empty_one(data):
    with pytest.raises(CouldNotLook):
        Agenda(data, None)


ALARM = "BEGIN:VALARM\r\nUID:alarm\r\nSUMMARY:Ring\r\nTRIGGER:-PT5M\r\nEND:VALARM"
CAFE = calendar(event(ALARM, title="Café\\, Ada’s"))  # noqa: RUF001


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf\r\n" + CAFE + b"\r\n\r\n",
        CAFE.replace(b"\r\n", b"\n"),
        CAFE.replace(b"\r\n", b"\r"),
        CAFE.replace(b"\r\n", b"  \r\n"),
        CAFE.replace(b"\xc3\xa9", b"\xc3\r\n \xa9"),
        CAFE.replace(b"\xc3\xa9", "e\N{COMBINING ACUTE ACCENT}".encode()),
        CAFE.replace(b"SUMMARY:C", b'summary;ALTREP="cid:x":C'),
        calendar(event(uid="m2")) + CAFE,
    ],
)
def test_a_document_as_programs_save_it(data):
    found = Agenda(data, None).by_title(" café,  ada's", "start", at("2027-01-15"))
    assert (found.slot.uid, utc(found.start)) == ("m1", "2027-01-15 08:01")


@pytest.mark.parametrize(
    ("events", "cause"),
    [
        ([event(title="Daily standup")], "Did you mean `Daily standup`"),
        ([event(), event(uid="m2", start="20270116T080000Z")], "`uid`: m1 at .*; m2 at"),
        ([event(start="20260115T080000Z")], "cancelled or over"),
        ([event("STATUS:CANCELLED")], "cancelled or over"),
        ([event("status:Canceled")], "cancelled or over"),
    ],
)
def test_a_title_must_mean_one_meeting(events, cause):
    with pytest.raises(RequestRefused, match=cause):
        choose(*events)


def test_the_title_of_one_occurrence_does_not_stand_for_its_series():
    special = event(f"RECURRENCE-ID{BERLIN}20270120T100000", start="20270120T090000Z", title="Demo")
    assert utc(choose(SERIES, special, title="Demo").start) == "2027-01-20 09:00"
    assert choose(SERIES, special, now="2027-01-20 08:00").title == "Demo"
    with pytest.raises(RequestRefused, match="cancelled or over"):
        choose(SERIES, special, title="Demo", now="2027-02-01")


def test_a_namesake_that_is_over_is_no_rival():
    assert choose(event(uid="old", start="20270115T070000Z"), event()).slot.uid == "m1"


WEEKLY = "98765432-ABCD-DCBB-999A-987765432123"


@pytest.mark.parametrize(
    ("name", "uid", "now", "start"),
    [
        ("example-rrule", WEEKLY, "2017-06-23", "2017-07-03 14:00"),
        ("example-rrule", WEEKLY, "2017-07-04", "2017-07-27 14:00"),
        ("biweekly-exdate-until", WEEKLY, "2017-07-04", "2017-07-31 14:00"),
        (
            "google-recurrence-order",
            "aaaaaaaaaa888se1rr0b24sm4p@google.com",
            "2026-02-11",
            "2026-02-11 17:30",
        ),
        (
            "exchange_whole_day_moved_recurrence",
            "exchange-moved-recurrence",
            "2026-02-25",
            "2026-02-27 00:00",
        ),
        ("bad_ms_tz", "1173422081SZR322", "2020-10-28", "2020-10-29 14:35"),
        ("bad_ms_tz", "1173422081SZR322", "2020-10-30", "2020-11-03 15:35"),
    ],
)
def test_vendor_series(name, uid, now, start):
    agenda = Agenda(vendor(name), "UTC")
    found = agenda.by_uid(uid, "start", at(now))
    assert utc(found.start) == start
    assert agenda.find(found.slot).start == found.start


def vendor(name):
    if not VENDORS.exists():
        pytest.skip("needs the vendors' calendars")
    return (VENDORS / f"{name}.ics").read_bytes()


def test_a_vendor_move_of_an_all_day_occurrence_is_followed():
    data = vendor("exchange_whole_day_moved_recurrence")
    unmoved = data[: data.rindex(b"BEGIN:VEVENT")] + b"END:VCALENDAR"
    pinned = Agenda(unmoved, "UTC").by_title("Exchange Recurring Test", "start", at("2026-02-25"))
    moved = Agenda(data, "UTC").find(pinned.slot)
    assert (utc(pinned.start), utc(moved.start)) == ("2026-02-26 00:00", "2026-02-27 00:00")


@pytest.mark.parametrize(
    ("name", "title", "now", "start"),
    [
        ("exchange-custom-tz", "Test event", "2019-04-01", "2019-04-30 02:00"),
        ("timezone_same_start", "Test 4", "2017-02-01", "2017-02-24 20:00"),
        (
            "issue_836_do_not_quote_tzid",
            "Anonymous Test Event for TZID",
            "2024-10-01",
            "2024-10-28 21:00",
        ),
        ("google-calendar-kiev-tz", "repeated", "2016-08-26", "2016-08-26 11:00"),
        ("USHolidays", "Martin Luther King, Jr. Day", "2026-06-01", "2027-01-18 00:00"),
    ],
)
def test_vendor_titles(name, title, now, start):
    assert utc(Agenda(vendor(name), "UTC").by_title(title, "start", at(now)).start) == start


def test_a_vendor_zone_that_is_not_defined_is_not_guessed():
    with pytest.raises(CouldNotLook, match="Canberra"):
        Agenda(vendor("Office-2012-owa"), "UTC").by_title("TEST Syd", "start", at("2020-10-01"))


def test_events_with_no_uid_are_known_by_title_and_start():
    first, second = event(uid=None), event(uid=None, start="20270122T080000Z")
    assert follow(f"{second}\r\n{first}", first, second) == "2027-01-15 08:01"
    assert follow(f"{second}\r\n{first}", second) is None
