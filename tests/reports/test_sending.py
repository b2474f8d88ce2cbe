"""One email for each recipient and week, through a real SMTP server."""

import smtplib
import threading

import pytest
from django.db import connection
from django.test import Client

from lowtide.delivery import ATTEMPT_SECONDS
from lowtide.jobs import queue
from lowtide.pipeline.handlers import run_job
from lowtide.reports import subscriptions
from lowtide.reports.models import Delivery, Recipient, Report, Subscription
from lowtide.reports.sending import deliver
from lowtide.reports.subscriptions import report_if_due, save_subscription, send_now
from lowtide.units import DAY, HOUR, WEEK, InputError, iso, parse_time
from tests.support.advised import Clock, advised

BOTH = ["a@example.com", "b@example.com"]
SEND_TIME = parse_time("2027-01-11T07:00:00Z")  # Monday, 08:00 in Berlin.


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch, SEND_TIME - DAY)


@pytest.fixture
def subscription(organization, clock):
    advised(organization)
    subscription = Subscription(organization=organization, name="All", zone="Europe/Berlin")
    save_subscription(subscription, BOTH)
    return subscription


def work(clock, at):
    clock.now = at
    while due := list(queue.runnable().values_list("pk", flat=True)):
        for pk in due:
            run_job(pk)


def outcomes(subscription):
    deliveries = Delivery.of(subscription.organization).order_by("pk")
    return list(deliveries.values_list("outcome", flat=True))


def weeks(subscription):
    return list(Report.of(subscription.organization).order_by("end").values_list("start", "end"))


def test_each_recipient_gets_one_email_at_the_local_hour(smtp, subscription, clock):
    work(clock, SEND_TIME - 1)
    assert smtp.messages == []
    for later in (0, HOUR, WEEK - 1):
        work(clock, SEND_TIME + later)
    assert [(to, message["To"]) for to, message in smtp.messages] == [([x], x) for x in BOTH]
    assert len({message["Message-ID"] for _, message in smtp.messages}) == 2


@pytest.mark.parametrize(
    ("monday", "hours", "end"),
    [("2027-03-22", 167, "2027-03-29T06:00:00Z"), ("2027-10-25", 169, "2027-11-01T07:00:00Z")],
)
def test_daylight_saving_weeks_have_no_gap_or_overlap(
    smtp, organization, clock, monday, hours, end
):
    clock.now = start = parse_time(monday)
    subscription = Subscription(organization=organization, name="All", zone="Europe/Berlin")
    save_subscription(subscription, BOTH[:1])
    for hour in range(9 * 24):
        work(clock, start + hour * HOUR)
    first, second = weeks(subscription)
    assert (second[0], second[1] - second[0], iso(second[1])) == (first[1], hours * HOUR, end)
    assert [message["Date"].datetime.timestamp() for _, message in smtp.messages] == [
        first[1],
        second[1],
    ]


@pytest.mark.parametrize(("down", "weeks_missed"), [(5 * HOUR, 0), (2 * WEEK + DAY, 2)])
def test_downtime_ends_in_one_email_that_covers_it(smtp, subscription, clock, down, weeks_missed):
    work(clock, SEND_TIME + down)
    assert smtp.addresses == BOTH
    assert weeks(subscription) == [(SEND_TIME - WEEK, SEND_TIME + weeks_missed * WEEK)]


def test_two_schedulers_send_one_email(transactional_db, smtp, subscription, clock, monkeypatch):
    clock.now = SEND_TIME
    both_built, build = threading.Barrier(2, timeout=60), subscriptions.build_report
    monkeypatch.setattr(subscriptions, "build_report", lambda *x: (build(*x), both_built.wait())[0])

    def schedule():  # As if a lease had lapsed under a worker that was still running.
        report_if_due(Subscription.unscoped.get())
        both_built.wait()
        deliver(Report.unscoped.get())
        connection.close()

    threads = [threading.Thread(target=schedule) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert smtp.addresses == BOTH
    assert len(weeks(subscription)) == 1


def test_mail_waits_for_a_server_that_is_down(smtp, subscription, clock):
    smtp.controller.stop()
    work(clock, SEND_TIME)
    assert all(one.error for one in Delivery.unscoped.all())
    smtp.start()
    work(clock, SEND_TIME + HOUR)
    assert (smtp.addresses, outcomes(subscription)) == (BOTH, ["sent", "sent"])


@pytest.mark.parametrize(
    "replies",
    [{BOTH[0]: "450 Greylisted"}, {"DATA": "451 Try later"}, {"MAIL": "530 Sign in first"}],
)
def test_a_passing_failure_is_tried_again_without_repeats(smtp, subscription, clock, replies):
    smtp.replies = replies
    work(clock, SEND_TIME)
    assert BOTH[0] not in smtp.addresses
    smtp.replies = {}
    work(clock, SEND_TIME + HOUR)
    assert smtp.addresses == BOTH


def test_a_refused_address_holds_nobody_up_and_is_shown(smtp, subscription, clock, viewer):
    smtp.replies = {BOTH[0]: "550 No such user"}
    work(clock, SEND_TIME)
    smtp.replies = {}
    work(clock, SEND_TIME + DAY)
    assert smtp.addresses == BOTH[1:]
    page = viewer.get("/o/acme/reclaim/emails/").text
    assert "a@example.com: 550 No such user" in page
    assert "Sent to 1 of 2" in page


def test_a_week_that_could_not_be_sent_gives_way_to_the_next(smtp, subscription, clock):
    smtp.replies = {"DATA": "451 Try later"}
    work(clock, SEND_TIME)
    smtp.replies = {}
    work(clock, SEND_TIME + WEEK)
    assert outcomes(subscription) == ["abandoned", "abandoned", "sent", "sent"]
    assert smtp.addresses == BOTH


def test_a_connection_lost_after_acceptance_repeats_nothing(smtp, subscription, clock):
    smtp.replies = {"QUIT": ""}
    work(clock, SEND_TIME)
    work(clock, SEND_TIME + DAY)
    assert smtp.addresses == BOTH


def test_a_crash_after_acceptance_repeats_the_message_id(smtp, subscription, clock, monkeypatch):
    send = smtplib.SMTP.sendmail

    def send_then_die(*arguments):
        send(*arguments)
        raise SystemExit

    with monkeypatch.context() as patched:
        patched.setattr(smtplib.SMTP, "sendmail", send_then_die)
        with pytest.raises(SystemExit):
            work(clock, SEND_TIME)
    work(clock, SEND_TIME + ATTEMPT_SECONDS)
    assert smtp.addresses == [BOTH[0], *BOTH]
    assert len({message["Message-ID"] for _, message in smtp.messages}) == 2


def test_moving_the_day_brings_no_second_email_and_leaves_no_gap(smtp, subscription, clock):
    work(clock, SEND_TIME)
    subscription.weekday = 3
    save_subscription(subscription, BOTH)
    for day in range(12):
        work(clock, SEND_TIME + day * DAY)
    assert weeks(subscription)[1:] == [(SEND_TIME, SEND_TIME + 10 * DAY)]


def test_one_click_unsubscribes_for_good(smtp, subscription, clock, settings):
    settings.SITE_URL = f"https://{'long-' * 10}name.example.com"
    work(clock, SEND_TIME)
    message = smtp.messages[0][1]
    url = dict(message.raw_items())["List-Unsubscribe"].strip("<>")
    assert message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert all(url in message.get_body((kind,)).get_content() for kind in ("plain", "html"))
    path, stranger = url.removeprefix(settings.SITE_URL), Client(enforce_csrf_checks=True)
    assert stranger.get(path).status_code == 200
    assert not Recipient.unscoped.filter(unsubscribed=True).exists()
    assert stranger.post(path, {"List-Unsubscribe": "One-Click"}).status_code == 200
    assert stranger.post(f"{path}x").status_code == 404
    for addresses in (BOTH[1:], BOTH):
        save_subscription(subscription, addresses)
    work(clock, SEND_TIME + WEEK)
    assert smtp.addresses == [*BOTH, BOTH[1]]


def test_leaving_the_list_cancels_mail_that_is_waiting(smtp, subscription, clock):
    smtp.replies = {"DATA": "451 Try later"}
    work(clock, SEND_TIME)
    smtp.replies = {}
    save_subscription(subscription, BOTH[1:])
    work(clock, SEND_TIME + HOUR)
    assert outcomes(subscription) == ["cancelled", "sent"]


def test_deleting_a_subscription_stops_its_mail_and_keeps_the_record(smtp, subscription, clock):
    smtp.replies = {BOTH[0]: "450 Greylisted"}
    work(clock, SEND_TIME)
    smtp.replies = {}
    subscription.delete()
    work(clock, SEND_TIME + 2 * WEEK)
    assert (smtp.addresses, outcomes(subscription)) == (BOTH[1:], ["cancelled", "sent"])


def test_send_now_sends_once_and_leaves_the_schedule(smtp, subscription, clock):
    send_now(subscription)
    with pytest.raises(InputError, match="less than a minute"):
        send_now(subscription)
    work(clock, clock.now)
    assert smtp.addresses == BOTH
    work(clock, SEND_TIME)
    assert smtp.addresses == sorted(BOTH * 2)


def test_with_no_mail_server_the_archive_fills_and_says_so(subscription, clock, viewer):
    work(clock, SEND_TIME)
    advised(subscription.organization, "new", 3)
    work(clock, SEND_TIME + WEEK)
    page = viewer.get("/o/acme/reclaim/emails/").text
    assert "No mail server is set" in page
    assert page.count("Archived only") == 2
    assert "Up 3.00 GiB since last week" in Report.unscoped.latest("end").text
