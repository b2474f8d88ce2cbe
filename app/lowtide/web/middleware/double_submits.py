"""A form that is sent twice runs once, and both requests get the one reply."""

import time
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, UnreadablePostError
from django.shortcuts import render

from lowtide.units import MINUTE
from lowtide.web.middleware.submissions import Submission

WAIT_SECONDS = 50  # Proxies give up at 60.
POLL_SECONDS = 0.05
REDIRECT_SECONDS = 5 * MINUTE  # Long enough to reload after a reply that was lost.
SCRIPT_SECONDS = 2  # A script reuses the cookie's token, so its later repeats are deliberate.


class RunFormsOnce:
    """Must wrap the session and CSRF middleware, so that a replayed reply has their cookies."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: Any) -> HttpResponse:
        request.submission = request.earlier_reply = None
        try:
            response = self.get_response(request)
            if request.submission and (seconds := _seconds_to_keep(request, response)):
                request.submission.remember(response, seconds)
        finally:
            if request.submission:
                request.submission.release()
        return request.earlier_reply or response

    def process_view(self, request: Any, view: Any, *_: Any) -> HttpResponse | None:
        """Runs after the body's size is checked, but before the CSRF token is."""
        # The API has idempotency keys, and our scripts disable a button until the reply comes.
        if (
            getattr(view, "csrf_exempt", False)
            or request.headers.get("X-Requested-With") == "fetch"
        ):
            return None
        try:
            if not (submission := Submission.of(request)):
                return None
        except UnreadablePostError:
            return None
        waited, deadline = False, time.monotonic() + WAIT_SECONDS
        while not submission.claim():
            if time.monotonic() >= deadline:
                return render(request, "409.html", {"running": True}, status=409)
            time.sleep(POLL_SECONDS)
            waited = True
        request.submission = submission
        if not (reply := submission.reply()):
            return None
        if not (_is_redirect(reply) or request.user.is_authenticated):
            return None  # The session has ended, and with it the right to see the page.
        if waited or submission.is_latest():
            request.earlier_reply = reply
            return HttpResponse()  # A placeholder, which __call__ replaces.
        if _is_redirect(reply) or submission.shares_page_with_latest():
            return None  # A deliberate repeat, as in pause, resume, pause.
        # A reload in an old tab cannot be told from going Back to submit again, so refuse.
        return render(request, "409.html", status=409)


def _seconds_to_keep(request: Any, response: HttpResponse) -> int:
    """How long to replay a reply.

    0 for a preview, an invalid form or a refusal, which may be retried.
    """
    if request.earlier_reply:
        return 0
    if _is_redirect(response):
        seconds = REDIRECT_SECONDS
    elif getattr(request, "changed", False) and request.user.is_authenticated:
        seconds = 0 if response.streaming else settings.SESSION_COOKIE_AGE  # It can be reloaded.
    else:
        return 0
    by_script = request.submission.token == request.submission.browser
    return min(seconds, SCRIPT_SECONDS) if by_script else seconds


def _is_redirect(response: HttpResponse) -> bool:
    return response.status_code in (302, 303)
