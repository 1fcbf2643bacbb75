"""The page's routes, and the guards that let no one else in."""

import mimetypes
import secrets
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import flask
from werkzeug.exceptions import HTTPException

from weak_disentangle.errors import UserError
from weak_disentangle.judge.findings import Findings
from weak_disentangle.judge.session import Session, Visitor

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_ASSETS = Path(__file__).with_name("assets")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # The address holds the key.
    "X-Content-Type-Options": "nosniff",
}
_Value = TypeVar("_Value")


def create_app(session: Session, key: str, host: str) -> flask.Flask:
    """The page at /KEY/, for browsers that reach it as `host` or over loopback."""
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    app = flask.Flask(__name__, static_folder=_ASSETS, static_url_path=f"/{key}/assets")
    app.register_blueprint(_routes(session), url_prefix=f"/{key}")

    @app.before_request
    def guard() -> None:
        request = flask.request
        # Any port will do, since an SSH tunnel may change it. A rebound DNS name will not.
        if urlsplit(f"//{request.host}").hostname not in (*LOOPBACK, host.lower()):
            flask.abort(403, "This server does not answer to that name.")
        if request.origin not in (None, f"http://{request.headers.get('Host')}"):
            flask.abort(403, "Other sites may not use this server.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), key.encode()):
            flask.abort(403, "This address is out of date. Open the one that `judge` printed last.")

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(HTTPException)
    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def explain(error: Exception) -> flask.Response:
        if isinstance(error, HTTPException):
            text, status = error.description, error.code
        elif isinstance(error, OSError):
            text, status = f"Cannot write {session.store.path}: {error.strerror}.", 507
        else:
            text, status = str(error), 400
        return flask.Response(text, status, mimetype="text/plain")

    return app


def _routes(session: Session) -> flask.Blueprint:
    routes, findings = flask.Blueprint("page", __name__), Findings(session)

    @routes.get("/")
    def page() -> flask.Response:
        return flask.send_from_directory(_ASSETS, "page.html")

    @routes.get("/images/<int:number>/<any(small, large, full):size>")
    def image(number: int, size: str) -> flask.Response:
        picture = session.gallery.picture(number, size)
        if picture is None:
            flask.abort(404, "There is no such image.")
        headers = {"Cache-Control": "private, max-age=600"}
        return flask.Response(picture.content, mimetype=picture.mimetype, headers=headers)

    @routes.post("/api/questions")
    def questions() -> flask.Response:
        return flask.jsonify(session.questions(_visitor()))

    @routes.post("/api/answer")
    def answer() -> flask.Response:
        given = _field("question", int), _field("answer", str)
        return flask.jsonify(session.answer(_visitor(), *given))

    @routes.post("/api/undo")
    def undo() -> flask.Response:
        return flask.jsonify(session.undo(_visitor(), _field("row", int)))

    @routes.post("/api/factors")
    def add_factor() -> flask.Response:
        visitor = _visitor()
        session.add_factor(visitor.factor, _field("kind", str))
        return flask.jsonify(session.questions(visitor))

    @routes.get("/api/learned")
    def learned() -> flask.Response:
        return flask.jsonify(findings.learned())

    @routes.get("/api/review")
    def review() -> flask.Response:
        return flask.jsonify(findings.review())

    @routes.post("/api/review")
    def settle() -> flask.Response:
        session.settle(_field("row", int), _field("relation", str))
        return flask.jsonify({})

    @routes.post("/api/restore")
    def restore() -> flask.Response:
        session.restore(_field("image", int))
        return flask.jsonify({})

    @routes.get("/codes.csv")
    def codes() -> flask.Response:
        return flask.Response(findings.codes(), mimetype="text/csv")

    return routes


def _field(name: str, kind: type[_Value]) -> _Value:
    body = flask.request.get_json()  # Refuses the content types that another site's form can send.
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        raise UserError(f"The request needs {name!r}, of type {kind.__name__}.")
    return value


def _visitor() -> Visitor:
    return Visitor(*(_field(name, str) for name in Visitor._fields))
