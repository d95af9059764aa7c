"""What every request passes: the right host, no other site, and the token.

A browser sends a host's cookies to all its ports, and on a login node those belong to other people. So the cookie is
confined to a path that only the token's holders know, and pages link to each other by relative addresses.
"""

import hashlib
import hmac
import re
from collections.abc import Callable
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "seqmill"
LARGEST_REQUEST = 16 << 20
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")  # any port, since an SSH tunnel may change it
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str, refuse: Callable[[Request, int, str], Response]) -> None:
        self._app, self._token, self._refuse = app, token, refuse
        self._home = "/" + hashlib.sha256(f"path {token}".encode()).hexdigest()[:16]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["path"].startswith(f"{self._home}/"):
            scope = {**scope, "root_path": self._home}
        return await (self._answer(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _answer(self, request: Request) -> Response | None:
        """None lets the request through."""
        headers, host = request.headers, request.headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return self._refuse(request, 403, "the workbench answers only as localhost; use an SSH tunnel to reach it")
        own = f"http://{host}"
        if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            return self._refuse(
                request, 403, "this request comes from another site; paste the address into your browser"
            )
        if int(headers.get("content-length", 0)) > LARGEST_REQUEST or "transfer-encoding" in headers:
            return self._refuse(
                request, 413, f"a request needs a Content-Length, of at most {LARGEST_REQUEST >> 20} MB"
            )
        path = request.scope["path"].removeprefix(request.scope["root_path"])
        if self._is_token(request.query_params.get("token", "")):
            return self._admitted(request, path)
        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(bearer) or self._is_token(request.cookies.get(COOKIE, "")) or path.startswith("/static/"):
            return None
        advice = "open the address that `seqmill serve` printed, or send its token as `Authorization: Bearer TOKEN`"
        return self._refuse(request, 401, f"the workbench needs its token: {advice}")

    def _admitted(self, request: Request, path: str) -> Response:
        """Swap the token for the cookie, which takes it out of the address bar."""
        query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
        response = RedirectResponse(f"{self._home}{path}{'?' if query else ''}{query}", 307)
        response.set_cookie(COOKIE, self._token, path=f"{self._home}/", httponly=True, samesite="strict")
        return response

    def _is_token(self, given: str) -> bool:
        return hmac.compare_digest(given.encode(), self._token.encode())
