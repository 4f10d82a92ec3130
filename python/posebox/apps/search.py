"""`posebox search`: a gallery's crops, ranked by their likeness to each query."""

from collections.abc import Sequence
from pathlib import Path

from posebox.apps.embed import given_joints
from posebox.apps.outcome import Outcome
from posebox.chunks import job
from posebox.engines.launch import rank
from posebox.errors import some_of
from posebox.formats import outputs
from posebox.formats.files import remove_partials
from posebox.formats.folders import gather_images, has_image_suffix
from posebox.reid.embedder import Embedder
from posebox.reid.entries import read_entries
from posebox.reid.gallery import Gallery, require_model
from posebox.reid.nearest import nearest
from posebox.report.rank_lists import Ranking, Rows, write_rank_page, write_ranks


def _rank(queries: Path, gallery: Path, top: int) -> Ranking:
    rows, distances = nearest(queries, gallery, top)
    return Ranking(
        Rows(queries, read_entries(queries)), Rows(gallery, read_entries(gallery)), rows, distances
    )


def _stale_note(ranking: Ranking) -> list[str]:
    names = [ranking.gallery.entries[row].name for row in ranking.stale]
    if not names:
        return []
    return [
        f"The images of {len(names):,} match(es) are marked as gone or changed: {some_of(names)}. "
        "`posebox embed` follows a crop that has moved or changed, and its --prune drops the others."
    ]


def search(
    queries: Sequence[Path],
    gallery: Path,
    out: Path,
    embedder: Embedder,
    top: int = 20,
    joints: Path | None = None,
) -> Outcome:
    """Write ranks.csv and index.html in the folder `out`.

    `queries` are files or folders. `gallery` is a folder of crops, or a file that `embed` wrote.
    """
    ranks = out / "ranks.csv"
    page = out / "index.html"
    outputs.require_ours(ranks, outputs.RANKS)
    outputs.require_ours(page, outputs.PAGE)

    # The features of crops are kept in `out`, so that the next search embeds only what is new.
    query_file = out / ".features/queries.h5"
    gallery_file = gallery
    to_embed = {query_file: gather_images(queries)}
    if gallery.is_dir() or has_image_suffix(gallery):
        gallery_file = out / ".features/gallery.h5"
        to_embed[gallery_file] = gather_images([gallery])
    else:
        require_model(gallery, embedder)
    crops = (path for gathered in to_embed.values() for path in gathered.images.values())
    keypoints, notes = given_joints(joints, crops)

    errors = []
    with job(ranks, None):  # two searches must not share those features at once
        for file, gathered in to_embed.items():
            errors += Gallery(file, embedder, keypoints).mirror(gathered.images).errors
            notes += gathered.notes
        if not rank():
            ranking = _rank(query_file, gallery_file, top)
            write_ranks(ranks, ranking)
            remove_partials(page)
            write_rank_page(page, ranking, embedder.maker)
            notes += _stale_note(ranking)
    return Outcome(f"Wrote {ranks} and {page} ({embedder.engine}, {embedder.precision})", errors, notes)
