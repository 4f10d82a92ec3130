"""`posebox search`: the people in a gallery, ranked by their likeness to each query."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from posebox.apps.choices import Choices, given_joints
from posebox.apps.outcome import Outcome
from posebox.apps.queries import Queries
from posebox.chunks import job
from posebox.engines.launch import rank
from posebox.errors import PoseboxError, some_of
from posebox.formats import outputs
from posebox.formats.files import remove_partials
from posebox.formats.folders import Gathered, gather_images, has_image_suffix, has_video_suffix
from posebox.formats.model import SAME
from posebox.reid.embedder import Embedder
from posebox.reid.gallery import Gallery, require_model
from posebox.reid.gallery_file import read_holdings
from posebox.reid.looking import Looking
from posebox.reid.migration import bring_up_to_date
from posebox.reid.ranking import Query, Ranking
from posebox.reid.same import read_threshold
from posebox.reid.sightings import Describer
from posebox.report.rank_lists import write_ranks
from posebox.report.search_page import write_search_page


def _stored(gallery: Sequence[Path]) -> Path | None:
    """The file from `embed` that a gallery is, if it is one."""
    stored = [
        path for path in gallery if not (path.is_dir() or has_image_suffix(path) or has_video_suffix(path))
    ]
    if stored and len(gallery) > 1:
        cause = "it is no image, video or folder" if stored[0].exists() else "no such file or folder"
        raise PoseboxError(f"{stored[0]}: {cause}. A file from `posebox embed` must be the only gallery")
    return stored[0] if stored else None


def _with_queries(searched: Gathered, queries: Queries) -> dict[str, Path]:
    """All the files that a file of boxes may name, each once."""
    known = {path.resolve() for path in searched.images.values()}
    others = {str(path): path for path in queries.gathered.images.values() if path.resolve() not in known}
    return others | searched.images


def _for_queries(looking: Looking, queries: Queries) -> Looking:
    """The boxes are a gallery's. Unless they name a query too, its people are found as usual."""
    paths = {str(path.resolve()) for path in queries.gathered.images.values()}
    return looking if paths & set(looking.boxes or ()) else replace(looking, boxes=None)


def _notes(ranking: Ranking, embedder: Embedder) -> list[str]:
    notes = []
    if ranking.stale:
        names = [entry.name for entry in ranking.stale]
        notes.append(
            f"The images of {len(names):,} match(es) are marked as gone or changed: {some_of(names)}. "
            "`posebox embed` follows a file that has moved or changed, and its --prune drops the others."
        )
    if ranking.limits is None:
        notes.append(
            f"The column `same` is empty, since {embedder.folder} has no {SAME} for its present files."
        )
    unmatched = [
        query.name for index, query in enumerate(ranking.queries) if ranking.has_no_likely_match(index)
    ]
    if unmatched:
        share = f"{len(unmatched):,} of {len(ranking.queries):,}"
        notes.append(f"There is no likely match for {share}: {some_of(unmatched)}.")
    for index, query in enumerate(ranking.queries):
        videos = ranking.videos_of(index)
        if len(videos) > 1:
            notes.append(f"{query.name} seems to appear in {len(videos)} videos: {some_of(videos)}.")
    return notes


def search(
    queries: Sequence[Path],
    gallery: Sequence[Path],
    out: Path,
    embedder: Embedder,
    top: int = 20,
    joints: Path | None = None,
    choices: Choices = Choices(),  # noqa: B008 (it is frozen)
    together: bool = False,
) -> Outcome:
    """Write ranks.csv and index.html in the folder `out`.

    `queries` and `gallery` are crops, photos, videos or folders. A gallery may also be one file from `embed`.
    """
    ranks = out / "ranks.csv"
    page = out / "index.html"
    outputs.require_ours(ranks, outputs.RANKS)
    outputs.require_ours(page, outputs.PAGE)

    asked = Queries.of(queries)
    stored = _stored(gallery)
    searched = Gathered() if stored else gather_images(gallery, videos=not joints)
    files = [*asked.gathered.images.values(), *searched.images.values()]
    keypoints, notes = given_joints(joints, files, choices)
    looking, boxes = choices.looking(_with_queries(searched, asked) if choices.boxes else {})
    notes += asked.gathered.notes + searched.notes + boxes.notes
    if stored:  # any boxes are of the queries
        notes += bring_up_to_date(stored, embedder, replace(looking, boxes=None))
        require_model(stored, embedder)

    # Features are kept in `out`, so that the next search embeds only what is new.
    query_file = out / ".features/queries.h5"
    gallery_file = stored or out / ".features/gallery.h5"
    errors = list(boxes.errors)
    sought: list[Query] = []
    with job(ranks, None):  # two searches must not share those features at once
        of_queries = _for_queries(looking, asked)
        if asked.images:
            errors += Gallery(query_file, embedder, of_queries, keypoints).mirror(asked.images).errors
        if not rank():  # before the gallery, which may take hours
            sought, unclear = asked.resolve(query_file, Describer(embedder, of_queries, {}))
            errors += unclear
            if not sought or (together and unclear):
                raise PoseboxError("\nerror: ".join(errors))
        if not stored:
            changes = Gallery(gallery_file, embedder, looking, keypoints).mirror(searched.images)
            errors += changes.errors
            notes += changes.notes
        if rank():
            return Outcome("", [], [])
        if not any(each.rows for each in read_holdings(gallery_file)):
            raise PoseboxError("\nerror: ".join([*errors, f"{gallery[0]}: nobody was found in it"]))
        threshold = read_threshold(embedder.folder)
        ranking = Ranking.of([Query.together(sought)] if together else sought, gallery_file, top, threshold)
        write_ranks(ranks, ranking)
        remove_partials(page)
        write_search_page(page, ranking, embedder.maker)
    summary = f"Wrote {ranks} and {page} ({embedder.engine}, {embedder.precision})"
    return Outcome(summary, errors, notes + _notes(ranking, embedder))
