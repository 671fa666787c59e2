"""Keeps generated requests short and harmless, and changes nothing else about them."""

import re
import urllib.request

import schemathesis

# Nothing listens here, in the namespace that run.sh makes.
CLOSED_URL = "http://127.0.0.1:9"
DURATION = re.compile(r"\+?([0-9.]+[a-zµμ]+)+")


def keep_urls_local(value: object) -> None:
    """Redirect each URL that a daemon would call: a notify URL, or a new replica's."""
    if isinstance(value, dict):
        url = value.get("url")
        if isinstance(url, str) and url.strip().lower().startswith(("http:", "https:")):
            value["url"] = CLOSED_URL
        value = list(value.values())
    if isinstance(value, list):
        for element in value:
            keep_urls_local(element)


@schemathesis.hook
def before_call(ctx: schemathesis.HookContext, case: schemathesis.Case, kwargs: dict[str, object]) -> None:
    keep_urls_local(case.body)
    query = case.query if isinstance(case.query, dict) else {}
    # With no node a task never starts or ends, so a wait would last as long as it asks.
    for name, brief in (("wait", "1ms"), ("follow", "false")):
        given = query.get(name)
        for value in given if isinstance(given, list) else [given]:
            if DURATION.fullmatch(str(value)) or (name == "follow" and str(value).lower() in ("1", "t", "true")):
                query[name] = brief


@schemathesis.hook
def after_call(ctx: schemathesis.HookContext, case: schemathesis.Case, response: schemathesis.Response) -> None:
    """Undo a drain, after which /readyz would rightly give 503."""
    if case.method.upper() == "POST" and case.path == "/v1/drain" and response.status_code == 204:
        request = response.request
        urllib.request.urlopen(
            urllib.request.Request(request.url, method="DELETE", headers={"Authorization": request.headers["Authorization"]})
        ).close()
