"""Finds the roles that no flag gives, from the columns' names and cells."""

from collections.abc import Collection

from weak_disentangle.errors import UserError
from weak_disentangle.judgements.importing import filtering, naming
from weak_disentangle.judgements.importing.naming import among, gist, twins
from weak_disentangle.judgements.importing.roles import FreeColumns, Roles, advice

Scheme = tuple[str, str]  # The words that tell two columns apart, as "left" and "right".
_VOTING = naming.AMOUNTS | naming.WINS | {"vote", "answer", "choice"}


def find_roles(
    free: FreeColumns, roles: Roles, filters: Collection[int], factor: str | None
) -> None:
    """Completes `roles`, which has the answers that flags name. `filters` have chosen the rows."""
    scheme = _named_sides(free, roles) or _find_sides(free, roles)
    roles.judge = free.claim("judge", among(naming.JUDGES), among(naming.OTHER_JUDGES))
    roles.count = free.given.get("count")
    if roles.sides:
        roles.factor = free.claim("factor", among({"factor"}), among(naming.FACTORS))
        roles.asked = free.claim("asked", among({"asked"}))
    else:
        roles.image = _find_image(free)
    roles.folder = _find_folder(free, roles)
    used = {*filters, *free.unpacked.sources}
    marks = [i for i in free.names if filtering.marks_failures(free.table, i) is not None]
    roles.status = [i for i in marks if i not in used]
    if roles.sides:
        _find_answers(free, roles, scheme)
    else:
        _find_labels(free, roles, used, factor)
    if "raters" not in free.given:
        roles.raters = roles.raters or _raters(free, roles.answers)
    roles.ignored = sorted(free.names.keys() - roles.by_column().keys() - used)


def _named_sides(free: FreeColumns, roles: Roles) -> Scheme | None:
    given = {role: column for role, column in free.given.items() if column is not None}
    if ("left" in given) != ("right" in given) or ("loser" in given and "winner" not in given):
        raise UserError("--left goes with --right, and --loser with --winner.")
    if "loser" in given:
        if roles.answers or "left" in given:
            raise UserError("--winner and --loser say it all: leave out --left, --right, --answer.")
        roles.sides, roles.winner_first = (given["winner"], given["loser"]), True
        return naming.OUTCOMES
    if "left" not in given:
        return None
    roles.sides = given["left"], given["right"]
    names = {i: free.table.header[i] for i in roles.sides}
    schemes = [*naming.SIDES, *(scheme[::-1] for scheme in naming.SIDES[:-1])]
    return next((each for each in schemes if roles.sides in twins(names, *each)), None)


def _find_sides(free: FreeColumns, roles: Roles) -> Scheme | None:
    """Twins that name files; or else twins called just left and right, or that hold images' ids."""
    if roles.sides or free.given.get("image") is not None:
        return None
    pictures = [i for i, name in free.names.items() if naming.names_pictures(name)]
    has_file, has_image = (any(map(f, pictures)) for f in (free.holds_files, free.holds_images))

    def by_name(column: int) -> bool:
        said = set(naming.outcome_words(free.names[column])) - naming.FILLERS
        is_picture = not has_file or free.table.numeric_share(column) < 0.5  # Not L, a and b.
        return len(said) <= 1 and free.is_plain(column) and is_picture

    def by_ids(column: int) -> bool:
        counts_votes = gist(free.names[column]) & {"win", *naming.COUNTS}
        return not has_image and not counts_votes and free.holds_images(column)

    for fits in (free.holds_files, by_name, by_ids):
        for scheme in (*naming.SIDES, *(() if roles.answers else [naming.OUTCOMES])):
            for sides in twins(free.names, *scheme):
                if all(map(fits, sides)):
                    roles.sides, roles.winner_first = sides, scheme == naming.OUTCOMES
                    free.take(*sides)
                    return scheme
    return None


def _find_image(free: FreeColumns) -> int:
    image = free.claim("image", naming.names_pictures, prefer=free.holds_images)
    if image is not None:
        return image
    if len(found := list(filter(free.holds_files, free.names))) == 1:
        return free.take(*found)[0]
    if free.names.get(0, "-").casefold() in ("", "id", "name", "1"):
        return free.take(0)[0]
    raise UserError(
        f"Cannot tell which columns of {free.table.path} hold images. {advice(free.table)}"
    )


def _find_folder(free: FreeColumns, roles: Roles) -> int | None:
    """The column may be the factor or a label too, as where each class has its folder."""
    table = free.table
    if "folder" in free.given or any("}/" in table.header[i] for i in roles.images):
        return free.given.get("folder")
    cells = list(map(table.text, roles.images))
    for i in (*free.names, *([] if roles.factor is None else [roles.factor]), *roles.answers):
        name = table.header[i]
        is_named = bool(gist(name) & naming.FOLDERS) or naming.names_pictures(name)
        if not free.holds_files(i) and free.folder.is_chosen_by(
            table.categories(i), cells, is_named
        ):
            return free.take(i)[0]
    return None


def _find_answers(free: FreeColumns, roles: Roles, scheme: Scheme | None) -> None:
    """In a table of pairs: a column of answers, one for each rater, or counts of votes."""

    def lacks_answers() -> bool:
        return not (roles.answers or roles.votes or roles.winner_first)

    if lacks_answers() and (answer := free.claim("answer", among(naming.ANSWERS))) is not None:
        roles.answers = [answer]
    if lacks_answers() and "raters" not in free.given:
        roles.answers = free.take(*_raters(free, free.names))
    if not (roles.answers or roles.votes or "votes" in free.given):
        roles.votes = _find_votes(free, scheme)
    if lacks_answers():
        found = [i for i, name in free.names.items() if naming.side_that_won(name)]
        roles.answers = free.take(*found) if len(found) == 1 else []
    if lacks_answers():  # A value in JSON goes by its key too, as in [{"selected": "left"}].
        fits, keys = among(naming.ANSWERS | {"choices"}), free.unpacked.keys
        found = [i for i in free.names if fits(keys.get(i, "").rpartition(".")[2])]
        roles.answers = free.take(*found) if len(found) == 1 else []
    if not roles.votes:
        roles.tie = free.claim("tie", among(naming.TIES)) if roles.winner_first else None
        roles.count = _find_count(free, roles)


def _find_count(free: FreeColumns, roles: Roles) -> int | None:
    def fits(name: str) -> bool:
        # In a log of single judges' trials, "frequency" or "n" is about the trial.
        is_named = naming.names_counts(name) and (roles.judge is None or "count" in name.casefold())
        return is_named and free.holds_counts(free.table.header.index(name))

    return free.claim("count", fits)


def _find_votes(free: FreeColumns, scheme: Scheme | None) -> dict[int, str]:
    """Two columns such as win1 and win2, and perhaps one for the ties."""
    counts = {i: n for i, n in free.names.items() if free.holds_counts(i) or free.holds_truths(i)}
    # Only the images' own names tell whether 1 is the first of two or the second.
    numbered = scheme if scheme and scheme[0].isdigit() else ("1", "2")
    for names in (*naming.SIDES[:3], numbered, naming.OUTCOMES):
        for first, second in twins(counts, *names):
            said = gist(counts[first])
            if said & _VOTING or said == {"left"}:
                ties = naming.TIES | {"equal", "same"}
                fitting = among(ties | said | _VOTING)
                tied = [i for i, name in counts.items() if fitting(name) and gist(name) & ties]
                free.take(first, second, *tied)
                return {first: "left", second: "right"} | dict.fromkeys(tied, "equal")
    return {}


def _find_labels(
    free: FreeColumns, roles: Roles, used: Collection[int], factor: str | None
) -> None:
    """Every column that is no bookkeeping; or in a long table, the one with the values."""
    table, is_chosen = free.table, bool(roles.answers or roles.votes)
    labels = roles.answers
    if not is_chosen:
        labels = [i for i, name in free.names.items() if not naming.is_bookkeeping(name)]
        labels = list(filter(free.is_plain, labels))
        # A lone column is the label, whatever else it could be.
        labels = [i for i in labels if i not in (*used, *roles.status)] or labels
        labels = [i for i in labels if table.header[i].lower().startswith("answer.")] or labels
        roles.status = [i for i in roles.status if i not in labels]
    # A column of factors' names goes with one of values. Otherwise "category" is a label.
    generic = [i for i in labels if naming.is_generic(table.header[i])]
    raters = list(_raters(free, labels))
    values = raters or (generic if len(generic) == 1 else [])
    repeats = len(table.categories(roles.images[0])[0]) < len(table)
    roles.factor = free.given.get("factor")
    is_long = repeats or len(labels) <= 2 or table.find("value") in values
    if (values or roles.votes) and is_long:
        names = among(naming.FACTORS - {"category"}), among(naming.MEASURES if repeats else ())
        roles.factor = free.claim("factor", *names, prefer=lambda i: table.numeric_share(i) < 0.5)
    if is_chosen:
        return
    if values and (roles.factor is not None or (raters and factor)):
        labels = values
    if not labels and roles.folder is not None and "folder" not in free.given:
        labels = [roles.folder]
    roles.answers = [i for i in labels if i != roles.factor]


def _raters(free: FreeColumns, columns: Collection[int]) -> dict[int, tuple[str, str]]:
    """Those named as a rater's, if there are several."""
    found = {i: rater for i in columns if (rater := naming.rater_of(free.table.header[i]))}
    return found if len(found) > 1 else {}
