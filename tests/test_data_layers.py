"""Data, ImageData and HDF5Data on the torch engine, against real Caffe."""

import cv2
import h5py
import numpy as np
import pytest

from helpers import needs_caffe, open_solver
from posebox import Net, PoseboxError
from posebox.formats.database import Datum, encode_datum, write_database
from posebox.formats.prototxt import parse
from posebox.formats.schema import message_class
from posebox.formats.weights import fill_blob


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    images = rng.integers(256, size=(7, 9, 12, 3), dtype=np.uint8)
    planes = images.transpose(0, 3, 1, 2)
    write_database(folder / "bytes", [encode_datum(each, i) for i, each in enumerate(planes)])
    write_database(folder / "floats", [encode_datum(each / 7, i) for i, each in enumerate(planes)])
    for name, pixels in (("encoded", images), ("grey", images[..., 0])):
        datums = [
            Datum(data=cv2.imencode(".png", each)[1].tobytes(), encoded=True, label=1) for each in pixels
        ]
        write_database(folder / name, [datum.SerializeToString() for datum in datums])
    mean = message_class("BlobProto")()
    fill_blob(mean, planes.mean(0, keepdims=True))
    (folder / "mean").write_bytes(mean.SerializeToString())
    for i, image in enumerate(images):
        cv2.imwrite(folder / f"an image {i}.png", image)
    (folder / "images.txt").write_text("".join(f"an image {i}.png {i}\n" for i in range(7)))
    for name, rows in (("a.h5", slice(4)), ("b.h5", slice(4, 7))):
        with h5py.File(folder / name, "w") as file:
            file.update(data=planes[rows] / 3, label=np.arange(7.0)[rows])
    (folder / "hdf5.txt").write_text(f"{folder}/a.h5\n{folder}/b.h5\n")
    return folder


def lmdb(name, transform=""):
    own = f'data_param {{ source: "@/{name}" backend: LMDB batch_size: 3 }}'
    return f'type: "Data" {own} transform_param {{ {transform} }}'


def listed(own="", transform=""):
    own = f'image_data_param {{ source: "@/images.txt" root_folder: "@/" batch_size: 3 {own} }}'
    return f'type: "ImageData" {own} transform_param {{ {transform} }}'


def hdf5(own=""):
    return f'type: "HDF5Data" hdf5_data_param {{ source: "@/hdf5.txt" batch_size: 3 {own} }}'


def batches(files, layers, engine, count):
    """For each layer, its data and labels over some batches."""
    text = "".join(
        f'layer {{ name: "l{i}" top: "data{i}" top: "label{i}" {layer} }}' for i, layer in enumerate(layers)
    )
    text = text.replace('top: "data0" top: "label0"', 'top: "data" top: "label"')  # the HDF5 files' names
    with Net(parse(text.replace("@", str(files))), engine=engine) as net:
        passes = [net.forward() for _ in range(count)]
    return {name: np.concatenate([each[name] for each in passes]) for name in passes[0]}


@needs_caffe
def test_batches_match_caffe(files):
    layers = [
        hdf5(),
        lmdb("bytes"),
        lmdb("bytes", "mean_value: 100 scale: 0.5 crop_size: 6"),
        lmdb("bytes", "mean_value: [1, 2, 3]"),
        lmdb("bytes", 'mean_file: "@/mean" crop_size: 4 scale: 2'),
        lmdb("floats", "mean_value: 3"),
        lmdb("encoded", "crop_size: 9"),
        lmdb("grey"),
        lmdb("grey", "force_color: true"),
        listed(transform="mean_value: [9, 8, 7] crop_size: 5"),
        listed("new_height: 18 new_width: 24"),
        listed("is_color: false"),
    ]
    caffe, torch = (batches(files, layers, engine, 6) for engine in ("caffe", "torch"))
    assert list(torch) == list(caffe)
    for name in caffe:
        rounding = name in ("data10", "data11")  # Caffe has another version of OpenCV
        np.testing.assert_allclose(torch[name], caffe[name], atol=1 if rounding else 1e-4, err_msg=name)


@pytest.mark.parametrize("layer", [hdf5("shuffle: true"), listed("shuffle: true")])
def test_each_shuffled_epoch_has_every_sample_once(files, layer):
    epochs = batches(files, [layer], "torch", 14)["label"].reshape(6, 7)
    assert (np.sort(epochs) == np.arange(7)).all()
    assert len(np.unique(epochs, axis=0)) > 3


def test_training_sees_every_crop_both_ways(tmp_path):
    image = np.arange(12, dtype=np.uint8).reshape(1, 3, 4)
    write_database(tmp_path / "one", [encode_datum(image, 0)])
    layer = lmdb("one", "crop_size: 2 mirror: true").replace("batch_size: 3", "batch_size: 200")
    net = f'layer {{ name: "d" top: "data" {layer} }}'.replace("@", str(tmp_path))
    with open_solver("torch", tmp_path, net, 'lr_policy: "fixed" random_seed: 0') as solver:
        seen = {tuple(crop.flatten().tolist()) for crop in solver.net.next_batch()["data"]}
    crops = [image[0, y : y + 2, x : x + 2] for y in range(2) for x in range(3)]
    assert seen == {tuple(crop[:, ::way].ravel()) for crop in crops for way in (1, -1)}


@pytest.mark.parametrize(
    "layer, message",
    [
        (lmdb("absent"), "absent: cannot be read as an LMDB"),
        (lmdb("bytes", "crop_size: 10"), "crop_size 10 is larger than a sample of 3 x 9 x 12"),
        (lmdb("bytes", "mean_value: [1, 2]"), "2 mean_value do not fit"),
        (lmdb("bytes").replace("backend: LMDB", ""), "LEVELDB.*the caffe engine"),
        (listed("crop_size: 4"), "crop_size outside transform_param"),
        (listed("rand_skip: 4"), "rand_skip.*the caffe engine"),
    ],
)
def test_faults_are_named(files, layer, message):
    with pytest.raises(PoseboxError, match=message):
        batches(files, [layer], "torch", 1)
