"""The page's routes, and the guards that let no one else in."""

import mimetypes
import secrets
from pathlib import Path
from types import UnionType
from typing import Any
from urllib.parse import urlsplit

import flask
from werkzeug.exceptions import HTTPException

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import tidy
from weak_disentangle.judge import team
from weak_disentangle.judge.findings import Findings
from weak_disentangle.judge.pairfile import FileFault
from weak_disentangle.judge.session import Session, Visitor
from weak_disentangle.judge.showing import Json, Screen
from weak_disentangle.judge.study import ANSWERS
from weak_disentangle.judgements.questions import Prompt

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
_OUT_OF_DATE = (
    "This address is out of date. Open the one that the server printed last. If you are a judge, "
    "ask for a new link."
)
# The real message may name files and quote their rows.
_FOR_BLIND = (
    "The study's file cannot be written just now. Keep this page open: it keeps trying. If that "
    "takes long, tell whoever sent you the link."
)


def create_app(session: Session, key: str, host: str) -> flask.Flask:
    """The page at /KEY/, for browsers that reach it as `host` or over loopback.

    `key` is the owner's. A judge's opens the routes of `_for_all` and no others.
    """
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise.
    mimetypes.add_type("text/css", ".css")
    app = flask.Flask(__name__, static_folder=None, template_folder=_ASSETS)
    for routes in (_for_all(session), _for_owner(session), _for_study(session)):
        app.register_blueprint(routes, url_prefix="/<key>")
    screens = {key: Screen(session)}

    @app.before_request
    def guard() -> None:
        request = flask.request
        # Any port will do, since an SSH tunnel may change it. A rebound DNS name will not.
        if urlsplit(f"//{request.host}").hostname not in (*LOOPBACK, host.lower()):
            flask.abort(403, "This server does not answer to that name.")
        if request.origin not in (None, f"http://{request.headers.get('Host')}"):
            flask.abort(403, "Other sites may not use this server.")
        given = request.path.split("/")[1]
        if not secrets.compare_digest(given.encode(), key.encode()):
            if (judge := session.study.judge_with(given)) is None:
                flask.abort(403, _OUT_OF_DATE)
            flask.g.judge = judge
            if request.blueprint not in ("all", None):
                flask.abort(403, "Only the study's owner can open this.")
        flask.g.screen = screens.setdefault(given, Screen(session, given))
        if request.view_args:
            del request.view_args["key"]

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
        elif isinstance(error, FileFault | OSError):
            text, status = _FOR_BLIND if "judge" in flask.g else str(error), 503
        else:
            text, status = str(error), 400
        return flask.Response(text, status, mimetype="text/plain")

    return app


def _for_all(session: Session) -> flask.Blueprint:
    routes = flask.Blueprint("all", __name__)

    @routes.get("/")
    def page() -> str:
        return flask.render_template("page.html", owner="judge" not in flask.g)

    @routes.get("/assets/<name>")
    def asset(name: str) -> flask.Response:
        return flask.send_from_directory(_ASSETS, name)

    @routes.get("/images/<image_id>/<any(small, large, full):size>")
    def image(image_id: str, size: str) -> flask.Response:
        number = _screen().number_of(image_id)
        picture = (
            None if number is None else session.gallery.picture(number, size, "judge" in flask.g)
        )
        if picture is None:
            flask.abort(404, "There is no such image.")
        headers = {"Cache-Control": "private, max-age=600"}
        return flask.Response(picture.content, mimetype=picture.mimetype, headers=headers)

    @routes.post("/api/questions")
    def questions() -> Json:
        about = {"answer_id": _field("id", str | None) or "", "given": _field("answer", str | None)}
        return _screen().state(_visitor(), **about)

    @routes.post("/api/answer")
    def answer() -> Json:
        seconds = _field("seconds", int | float | None)
        given = _field("id", str), _field("answer", str), _field("side", str | None)
        session.answer(_visitor(), *given, -1 if seconds is None else seconds)
        return _screen().state(_visitor(), 1)  # The page asks for more once it shows this one.

    @routes.post("/api/undo")
    def undo() -> Json:
        session.undo(_visitor(), _field("id", str))
        return _screen().state(_visitor(), 1)

    @routes.post("/api/history")
    def history() -> Json:
        return _screen().history(
            _visitor(), *(_field(x, str | None) for x in ("on", "by", "before"))
        )

    @routes.post("/api/change")
    def change() -> Json:
        with session.lock:
            session.change(_visitor(), _field("id", str), _field("relation", str))
            row = session.store.find(_field("id", str))
            assert row is not None
            return _screen().answer(row, session.judge_of(_visitor()))

    @routes.post("/api/remove")
    def remove() -> Json:
        session.remove(_visitor(), _field("id", str))
        return {}

    return routes


def _for_owner(session: Session) -> flask.Blueprint:
    routes, findings = flask.Blueprint("owner", __name__), Findings(session)

    @routes.get("/api/learned")
    def learned() -> Json:
        return findings.learned()

    @routes.get("/api/review")
    def review() -> Json:
        return findings.review()

    @routes.get("/codes.csv")
    def codes() -> flask.Response:
        return flask.Response(findings.codes(), mimetype="text/csv")

    @routes.post("/api/read")
    def read_again() -> Json:
        session.learning.try_again()
        return {}

    @routes.get("/api/absent")
    def absent() -> Json:
        with session.reading():
            left_out = list(map(_screen().image, session.store.judgements.excluded))
        return {"left_out": left_out, "unusable": list(session.gallery.unusable.values())}

    @routes.post("/api/restore")
    def restore() -> Json:
        session.restore(_field("image", int))
        return {}

    @routes.post("/api/dropped")
    def dropped() -> Json:
        with session.lock:
            session.store.settle_dropped(_field("restore", bool))
        return {}

    return routes


def _for_study(session: Session) -> flask.Blueprint:
    """Each change is answered with the study as it then is."""
    routes, study = flask.Blueprint("study", __name__), session.study

    @routes.get("/api/study")
    def overview() -> Json:
        return team.overview(session)

    @routes.post("/api/study/factor")
    def factor() -> Json:
        def text(name: str) -> str:
            return _field(name, str | None) or ""

        if (kind := text("kind")) not in ANSWERS:
            raise UserError(f"The kind of a factor is rank or share, and not {kind!r}.")
        prompt = Prompt(
            _field("name", str),
            kind,
            low=tidy(text("low")),
            high=tidy(text("high")),
            question=tidy(text("question")),
            instructions=text("instructions").strip(),
            low_images=session.gallery.find(text("low_image")),
            high_images=session.gallery.find(text("high_image")),
        )
        session.put_factor(prompt, text("was"))
        return overview()

    @routes.post("/api/study/<any(pause, remove, judge, revoke, protocol):what>")
    def change(what: str) -> Json:
        with session.reading(), study.changing():
            if what == "pause":
                study.find(_field("name", str)).paused = _field("paused", bool)
            elif what == "remove":
                study.remove(_field("name", str))
            elif what == "judge":
                study.invite(_field("name", str), _field("quotas", dict | None))
            elif what == "revoke":
                study.plan.links.pop(_field("name", str), None)
            else:
                study.set_protocol(_field("quota", object), _field("overlap", object))
        return overview()

    return routes


def _field(name: str, kind: type | UnionType) -> Any:
    body = flask.request.get_json()  # Refuses the content types that another site's form can send.
    value = body.get(name) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        raise UserError(f"The request needs {name!r}, of type {getattr(kind, '__name__', kind)}.")
    return value


def _screen() -> Screen:
    return flask.g.screen


def _visitor() -> Visitor:
    """On a judge's link the name is the link's, whatever the page says."""
    if "judge" in flask.g:
        return Visitor(_field("tab", str), flask.g.judge, "", blind=True)
    return Visitor(_field("tab", str), _field("judge", str), _field("factor", str))
