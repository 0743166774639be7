"""Links between the views. They are relative, and names go in the query, where any text is safe."""

from urllib.parse import quote, urlencode

from flask import request


def link(view: str = "", /, **query: object) -> str:
    """By default to the first page. Empty values are left out, and a list repeats its name."""
    given = {name: value for name, value in query.items() if value}
    text = urlencode(given, doseq=True, quote_via=quote, errors="replace")
    root = "../" * (request.path.count("/") - 1) or "./"
    return f"{root}{view}?{text}" if text else f"{root}{view}"


def link_here(**changes: object) -> str:
    """To this view, with some of its query changed."""
    query = request.args.to_dict(flat=False) | {"done": None} | changes
    return link(quote(request.path[1:]), **query)
