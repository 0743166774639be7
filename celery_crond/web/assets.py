"""The page's static files, and the policy that lets a browser load nothing else."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from celery_crond.util.fingerprint import digest


@cache
def read_asset(name: str) -> str:
    return (files(__package__) / "static" / name).read_text(encoding="utf-8")


@cache
def asset_path(name: str) -> str:
    """It changes with the file, so a browser may keep what it has loaded."""
    return f"static/{name}?v={digest(read_asset(name), size=4)}"


@cache
def content_security_policy() -> str:
    # Those who are not signed in get no files, so their page has the style sheet inside it.
    style = base64.b64encode(hashlib.sha256(read_asset("page.css").encode()).digest()).decode()
    return "; ".join(
        [
            "default-src 'none'",
            "script-src 'self'",
            f"style-src 'self' 'sha256-{style}'",
            "img-src 'self' data:",
            "connect-src 'self'",
            "form-action 'self'",
            "base-uri 'none'",
            "frame-ancestors 'none'",
        ]
    )
