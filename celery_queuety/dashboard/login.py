"""The two ways to sign in to the dashboard's own server."""

from __future__ import annotations

import secrets

from flask import Request, redirect, url_for
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from celery_queuety import ConfigurationError


class TokenLogin:
    """A link with a random token, which the browser trades for a cookie."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(32)
        self._pass = secrets.token_urlsafe(32)

    def __call__(self, request: Request) -> bool | Response:
        # Cookies ignore ports, so two dashboards on one host need two names.
        cookie = f"queuety-{request.environ['SERVER_PORT']}"
        if _same(request.args.get("token", ""), self.token):
            response = redirect(url_for("overview.show"), 303)
            response.set_cookie(cookie, self._pass, httponly=True, samesite="Lax", secure=request.is_secure)
            return response
        if not _same(request.cookies.get(cookie, ""), self._pass):
            raise Forbidden("To sign in, open the link that the dashboard printed when it last started.")
        return True


class PasswordLogin:
    """HTTP Basic authentication."""

    def __init__(self, credentials: str) -> None:
        user, _, password = credentials.partition(":")
        if not user or not password:
            raise ConfigurationError("The dashboard's credentials must have the form user:password.")
        self._credentials = credentials

    def __call__(self, request: Request) -> bool:
        given = request.authorization
        if given and given.type == "basic" and _same(f"{given.username}:{given.password}", self._credentials):
            return True
        challenge = WWWAuthenticate("basic", {"realm": "Queuety", "charset": "UTF-8"})
        raise Unauthorized("Sign in with the dashboard's user name and password.", www_authenticate=challenge)


def _same(given: str, expected: str) -> bool:
    return secrets.compare_digest(ascii(given), ascii(expected))
