"""Run one model over some image files, from file to answer, and time it.

    python run_model.py JOB.json ANSWERS.npz

It runs in the model's own environment, so it imports nothing of this project's. A pose is COCO's or LSP's
joints as x and y, in the image's pixels. For a pose model, a file may come with its person's box.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

# From files, or pairs of a file and a box's corners, to an answer for each.
Model = Callable[[list[Any]], Any]
MOST_BOXES = 100
ROUND_BOX = 1.25  # a peer is shown a square this many times the long side of a person's box


def read_bgr(path: str) -> np.ndarray:
    return np.asarray(cv2.imread(path))


def read_rgb(path: str) -> np.ndarray:
    return cv2.cvtColor(read_bgr(path), cv2.COLOR_BGR2RGB)


def on_person(find: Callable[[np.ndarray], np.ndarray]) -> Model:
    """Give a peer each RGB photo, or the square round its box."""

    def one(file: Any) -> np.ndarray:
        if isinstance(file, str):
            return find(read_rgb(file))
        box = np.array(file[1])
        side = round(ROUND_BOX * (box[2:] - box[:2]).max())
        corner = ((box[:2] + box[2:] - side) / 2).round()
        return find(cv2.warpAffine(read_rgb(file[0]), np.c_[np.eye(2), -corner], (side, side))) + corner

    return lambda files: [*map(one, files)]


def padded(boxes: np.ndarray) -> np.ndarray:
    """Rows of corners and a score, made up to one length with zeros."""
    rows = np.reshape(boxes, (-1, 5))[:MOST_BOXES]
    return np.pad(rows, [(0, MOST_BOXES - len(rows)), (0, 0)])


def posebox_people(**options: Any) -> Model:
    from posebox import Detector

    detector = Detector(**options)
    return lambda paths: [padded(np.c_[b[:, :2], b[:, :2] + b[:, 2:4], b[:, 4]]) for b in detector(paths)]


def posebox_body(**options: str) -> Model:
    from posebox import PoseEstimator

    estimator = PoseEstimator(**options)

    def find(files: list[Any]) -> np.ndarray:
        paths, corners = zip(*files, strict=True)
        boxes = np.array(corners)
        return estimator(paths, np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])[..., :2]

    return find


def posebox_pose(**options: str) -> Model:
    from posebox import PoseEstimator

    estimator = PoseEstimator(**options)
    return lambda paths: estimator(paths)[..., :2]


def posebox_reid(**options: str) -> Model:
    from posebox import Embedder

    return Embedder(**options)


def movenet(file: str) -> Model:
    """It takes the photo padded to a square, and gives y and x as shares of that square."""
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(file, num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    result = interpreter.get_output_details()[0]["index"]

    def one(image: np.ndarray) -> np.ndarray:
        side = max(image.shape[:2])
        down, across = side - np.array(image.shape[:2])
        top, left = down // 2, across // 2
        square = cv2.copyMakeBorder(image, top, down - top, left, across - left, cv2.BORDER_CONSTANT)
        interpreter.set_tensor(source, cv2.resize(square, (192, 192))[None])
        interpreter.invoke()
        return interpreter.get_tensor(result)[0, 0, :, 1::-1] * side - (left, top) - 0.5

    return on_person(one)


def mediapipe(complexity: int) -> Model:
    """Its own detector is part of its time. Where that finds nobody, the joints are NaN."""
    from mediapipe.python.solutions.pose import Pose

    pose = Pose(static_image_mode=True, model_complexity=complexity, min_detection_confidence=0.1)
    as_coco = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]

    def one(image: np.ndarray) -> np.ndarray:
        found = pose.process(image).pose_landmarks
        if found is None:
            return np.full((len(as_coco), 2), np.nan)
        return np.array([(point.x, point.y) for point in found.landmark])[as_coco] * image.shape[1::-1] - 0.5

    return on_person(one)


def _onnx(file: str) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def osnet(file: str) -> Model:
    """At 128 x 64, in batches of 8."""
    net = _onnx(file)
    mean = np.array([0.485, 0.456, 0.406], np.float32)[:, None, None]
    deviation = np.array([0.229, 0.224, 0.225], np.float32)[:, None, None]

    def batch(paths: list[str]) -> np.ndarray:
        images = [read_bgr(path) for path in paths + paths[:1] * (8 - len(paths))]
        blob = cv2.dnn.blobFromImages(images, 1 / 255, (64, 128), swapRB=True)
        features = net((blob - mean) / deviation)[: len(paths)]
        return features / np.linalg.norm(features, axis=1, keepdims=True)

    return lambda paths: np.concatenate([batch(paths[i : i + 8]) for i in range(0, len(paths), 8)])


def yolox(file: str, threshold: float = 0.3) -> Model:
    """At 416 x 416."""
    net = _onnx(file)
    grids = [(x, y, step) for step in (8, 16, 32) for y in range(416 // step) for x in range(416 // step)]
    cells, strides = np.split(np.array(grids, np.float32), [2], axis=1)

    def one(path: str) -> np.ndarray:
        image = read_bgr(path)
        scale = 416 / max(image.shape[:2])
        resized = cv2.resize(image, None, fx=scale, fy=scale)
        canvas = np.full((416, 416, 3), 114, np.uint8)
        canvas[: len(resized), : resized.shape[1]] = resized
        rows = net(cv2.dnn.blobFromImage(canvas))[0]
        sizes = np.exp(rows[:, 2:4]) * strides
        boxes = np.hstack([(rows[:, :2] + cells) * strides - sizes / 2, sizes]) / scale
        scores = rows[:, 4] * rows[:, 5]
        likely = np.flatnonzero(scores > threshold)
        order = cv2.dnn.NMSBoxes(boxes[likely].tolist(), scores[likely].tolist(), threshold, 0.45)
        kept = likely[np.array(order, int)]
        corners = np.c_[boxes[kept, :2], boxes[kept, :2] + boxes[kept, 2:]]
        return padded(np.c_[corners.clip(0, np.tile(image.shape[1::-1], 2)), scores[kept]])

    return lambda paths: [*map(one, paths)]


def bytetrack(rate: float) -> Model:
    """It is given each frame's boxes in place of files, and gives each box's track, or 0."""
    import supervision

    def follow(frames: list[Any]) -> list[int]:
        tracker = supervision.ByteTrack(frame_rate=round(rate))
        numbers = []
        for frame in frames:
            rows = np.reshape(frame, (-1, 5))
            given = supervision.Detections(rows[:, :4], confidence=rows[:, 4], class_id=np.arange(len(rows)))
            found = tracker.update_with_detections(given)
            by_row = dict(zip(found.class_id, found.tracker_id, strict=True))
            numbers += [by_row.get(row, 0) for row in range(len(rows))]
        return numbers

    return follow


MODELS: dict[str, Callable[..., Model]] = {
    each.__name__: each
    for each in (
        posebox_people,
        posebox_body,
        posebox_pose,
        posebox_reid,
        movenet,
        mediapipe,
        osnet,
        yolox,
        bytetrack,
    )
}


def main() -> None:
    job = json.loads(Path(sys.argv[1]).read_text())
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-job["cores"] :])
    cv2.setNumThreads(1)
    model = MODELS[job["model"]](**job["options"])
    model(job["files"][: job["warm_up"]])  # so that it is not timed while it loads or compiles
    start, cpu_start = time.perf_counter(), time.process_time()
    answers = model(job["files"])
    np.savez(
        sys.argv[2], cpu=time.process_time() - cpu_start, wall=time.perf_counter() - start, answers=answers
    )


if __name__ == "__main__":
    main()
