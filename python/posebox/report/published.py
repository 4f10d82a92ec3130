"""The papers' own figures, to print beside ours."""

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

# Zheng et al., Table 1, on Market-1501: width, ranks 1, 5, 10 and 20, and mAP.
MARKET_COLUMNS = ("width", "rank1", "rank5", "rank10", "rank20", "map")
MARKET = {
    "Baseline1 (A, FC7)": (4096, 55.49, 76.28, 83.55, 88.98, 32.36),
    "Baseline1 (A, FC8)": (751, 53.65, 75.48, 82.93, 88.51, 31.60),
    "Baseline1 (R, Pool5)": (2048, 73.02, 87.44, 91.24, 94.70, 47.62),
    "Baseline1 (R, FC)": (751, 70.58, 84.95, 90.02, 93.53, 45.84),
    "Baseline2 (A, FC7)": (4096, 52.22, 71.53, 78.95, 85.04, 28.95),
    "Baseline2 (A, FC8)": (751, 51.10, 72.24, 79.48, 85.60, 29.91),
    "Baseline2 (R, Pool5)": (2048, 64.49, 79.48, 85.07, 88.95, 38.16),
    "Baseline2 (R, FC)": (751, 62.20, 78.36, 83.76, 88.84, 37.91),
    "PIE (A, FC7)": (8206, 64.61, 82.07, 87.83, 91.75, 38.95),
    "PIE (A, FC8)": (751, 65.68, 82.51, 87.89, 91.63, 41.12),
    "PIE (R, Pool5)": (4108, 78.65, 90.26, 93.59, 95.69, 53.87),
    "PIE (R, FC)": (751, 75.12, 88.27, 92.28, 94.77, 51.57),
}
