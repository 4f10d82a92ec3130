"""The papers' own figures, to print beside ours."""

from collections.abc import Collection, Sequence

POSE_AUTHORS, REID_AUTHORS = "Chen and Yuille", "Zheng et al."
_PARTS = ("torso", "head", "upper_arms", "lower_arms", "upper_legs", "lower_legs", "mean")
_ARMS = ("upper_arms", "lower_arms", "mean")


def _row(columns: tuple[str, ...], *values: float) -> dict[str, float]:
    return dict(zip(columns, values, strict=True))


# Chen and Yuille's Table 4, on LSP; then their Tables 1 to 3 and Figure 3.
ABLATIONS = {
    "Unary-Only": _row(_PARTS, 56.3, 66.4, 28.9, 15.5, 50.8, 45.9, 40.5),
    "No-IDPRs": _row(_PARTS, 87.4, 74.8, 60.7, 43.0, 73.2, 65.1, 64.6),
    "Full Model": _row(_PARTS, 92.7, 87.8, 69.2, 55.4, 82.9, 77.0, 75.0),
}
POSE = {
    "lsp": {"pcp": ABLATIONS["Full Model"]},
    "flic": {"pcp": _row(_ARMS, 97.0, 86.8, 91.9), "pdj": {"elbows": 94.9, "wrists": 92.0}},
    "buffy": {"buffy_pcp": _row(_ARMS, 96.8, 89.0, 92.9), "pcp": _row(_ARMS, 94.5, 84.1, 89.3)},
}

# Zheng et al., Table 1: the width; ranks 1, 5, 10 and 20 and mAP on Market-1501; those ranks on CUHK03's
# detected boxes; and on VIPeR, with Market's model.
_RANKS = ("rank1", "rank5", "rank10", "rank20", "map")
TABLE_1: dict[str, tuple[float, ...]] = {
    "Baseline1 (A, FC7)":
        (4096, 55.49, 76.28, 83.55, 88.98, 32.36, 57.15, 83.50, 90.85, 95.70, 17.44, 31.84, 41.04, 51.36),
    "Baseline1 (A, FC8)":
        (751, 53.65, 75.48, 82.93, 88.51, 31.60, 58.80, 85.80, 91.90, 96.25, 17.15, 32.06, 41.68, 51.55),
    "Baseline1 (R, Pool5)":
        (2048, 73.02, 87.44, 91.24, 94.70, 47.62, 51.60, 79.60, 87.70, 95.00, 23.42, 42.31, 51.96, 63.80),
    "Baseline1 (R, FC)":
        (751, 70.58, 84.95, 90.02, 93.53, 45.84, 54.80, 84.20, 91.70, 97.60, 15.85, 28.80, 37.41, 47.85),
    "Baseline2 (A, FC7)":
        (4096, 52.22, 71.53, 78.95, 85.04, 28.95, 39.90, 71.40, 82.30, 90.00, 17.28, 32.59, 42.25, 55.09),
    "Baseline2 (A, FC8)":
        (751, 51.10, 72.24, 79.48, 85.60, 29.91, 42.30, 75.05, 84.35, 92.00, 16.04, 33.45, 42.66, 54.97),
    "Baseline2 (R, Pool5)":
        (2048, 64.49, 79.48, 85.07, 88.95, 38.16, 36.90, 68.40, 78.70, 86.70, 21.11, 37.18, 45.89, 54.34),
    "Baseline2 (R, FC)":
        (751, 62.20, 78.36, 83.76, 88.84, 37.91, 41.70, 72.70, 84.20, 92.50, 15.57, 26.68, 33.54, 41.71),
    "PIE (A, FC7)":
        (8206, 64.61, 82.07, 87.83, 91.75, 38.95, 59.80, 85.35, 91.85, 95.85, 21.77, 38.04, 46.61, 56.61),
    "PIE (A, FC8)":
        (751, 65.68, 82.51, 87.89, 91.63, 41.12, 62.40, 88.00, 93.70, 96.50, 18.10, 31.20, 38.92, 49.40),
    "PIE (R, Pool5)":
        (4108, 78.65, 90.26, 93.59, 95.69, 53.87, 57.10, 84.60, 91.40, 96.20, 27.44, 43.01, 50.82, 60.22),
    "PIE (R, FC)":
        (751, 75.12, 88.27, 92.28, 94.77, 51.57, 61.50, 89.30, 94.50, 97.60, 23.80, 37.88, 47.31, 56.55),
}  # fmt: skip
_SPANS = {"market": slice(1, 6), "cuhk03": slice(6, 10), "viper": slice(10, 14)}
# Tables 2 to 4, by the words that mark our like rows.
_LEARNT: dict[str, dict[str, tuple]] = {
    "market": {"KISSME": ("PIE (R) with KISSME", 79.33, 90.76, 94.41, 96.52, 55.95)},
    "cuhk03": {"KISSME": ("PIE (R) with KISSME", 67.10, 92.20, 96.60, 98.10, 71.32)},
    "viper": {
        "Mirror": ("PIE, Mirror and MFA", 43.29, 69.40, 80.41, 89.94),
        "+ LOMO": ("PIE + LOMO + a third descriptor", 54.49, 84.43, 92.18, 96.87),
        "XQDA": ("LOMO, XQDA (Liao et al.)", 40.00, 67.40, 80.51, 91.08),
    },
}


def reid_rows(name: str, table_1: Sequence[str], ours: Collection[str]) -> dict[str, dict[str, float]]:
    """The paper's scores on a set: some rows of Table 1, and those of Tables 2 to 4 that are like ours."""
    if name not in _SPANS:
        return {}
    rows: dict[str, dict[str, float]] = {
        row: {"width": TABLE_1[row][0], **dict(zip(_RANKS, TABLE_1[row][_SPANS[name]], strict=False))}
        for row in table_1
    }
    for words, (row, *scores) in _LEARNT[name].items():
        if any(words in each for each in ours):
            rows[row] = dict(zip(_RANKS, scores, strict=False))
    return {f"{REID_AUTHORS}, {row}": scores for row, scores in rows.items()}
