"""Images as phones, scanners and Pillow give them."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from helpers import figure_photo
from posebox import PoseboxError
from posebox.formats.images import as_image, as_list, read_image, write_image

PHOTO = figure_photo()[0]
RGB = Image.fromarray(PHOTO[..., ::-1])


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tiff", "ppm"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_pixels_are_opencvs(tmp_path, suffix, mode):
    RGB.convert(mode).save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), cv2.imread(tmp_path / f"a.{suffix}"))


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm"])
def test_sixteen_bits_of_grey_are_scaled_and_not_clipped(tmp_path, suffix):
    write_image(tmp_path / f"a.{suffix}", PHOTO[..., 0].astype("u2") * 257)
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), PHOTO[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_alpha_changes_no_colour(tmp_path, suffix):
    faint = RGB.copy()
    faint.putalpha(100)
    faint.save(tmp_path / f"a.{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a.{suffix}"), PHOTO)


@pytest.mark.parametrize(
    "suffix, orientation",
    [*(("png", each) for each in range(1, 9)), ("heic", 6), ("avif", 6), ("tiff", 6), ("jpg", 8)],
)
def test_a_photo_is_turned_as_it_is_shown(tmp_path, suffix, orientation):
    stored = RGB.copy()
    stored.getexif()[0x0112] = orientation
    stored.save(
        tmp_path / f"a.{suffix}", exif=stored.getexif().tobytes(), quality=95 if suffix != "tiff" else None
    )
    shown = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
    assert np.abs(read_image(tmp_path / f"a.{suffix}") - shown.astype(int)).mean() < 5


def test_damaged_exif_does_not_stop_a_photo(tmp_path):
    RGB.save(tmp_path / "a.png", exif=b"Exif\0\0 no TIFF header")
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), PHOTO)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "tiff", "webp", "gif", "heic", "avif"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    RGB.save(path)
    whole = path.read_bytes()
    for share in (0.5, 0.97):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(PoseboxError, match=rf"a\.{suffix}: cannot be read as an image: .*cut short"):
            read_image(path)


def test_a_pil_image_gives_what_its_file_does(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    RGB.save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as opened:
        (image,) = as_list(opened)
        np.testing.assert_array_equal(as_image(image), cv2.imread(tmp_path / "a.jpg"))
    np.testing.assert_array_equal(as_image(RGB), PHOTO)
    np.testing.assert_array_equal(as_image(RGB.convert("RGBA")), PHOTO)
