"""`calendar`: a meeting in an iCalendar file or feed starts or ends."""
