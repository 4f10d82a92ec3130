"""What we write: whole, with the old file's permissions and links, and never over a user's own file."""

import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from posebox import PoseboxError
from posebox.formats.files import locked, replacing, write_text
from posebox.formats.outputs import filling


def test_a_rewritten_file_keeps_its_permissions_and_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "elsewhere/real.txt", tmp_path / "link.csv"
    write_text(real, "old")
    real.chmod(0o640)
    link.symlink_to("elsewhere/real.txt")
    write_text(link, "new")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "new", 0o640)


def test_a_link_to_a_folder_can_be_pointed_elsewhere(tmp_path):
    for name in ("gone", "first", "second"):
        if name != "gone":
            (tmp_path / name).mkdir()
        with replacing(tmp_path / "link") as partial:
            partial.symlink_to(name)
        assert (tmp_path / "link").readlink().name == name


@pytest.mark.parametrize("name", ["a" * 251 + ".txt", "人" * 83 + ".txt"])
def test_the_longest_names_can_be_written(tmp_path, name):
    write_text(tmp_path / name, "text")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_lock_has_one_holder_at_a_time_and_leaves_no_file(tmp_path):
    holders = []

    def hold(_):
        with locked(tmp_path / "lock"):
            holders.append(1)
            time.sleep(0.005)
            most = len(holders)
            holders.pop()
        return most

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(hold, range(24))) == {1}
    assert not list(tmp_path.iterdir())


def test_a_folder_is_refilled_but_an_edited_file_stops_it(tmp_path):
    def fill(**files):
        with filling(tmp_path, "test") as staging:
            for name, text in files.items():
                write_text(staging / name, text)

    def held():
        return {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}

    write_text(tmp_path / "notes", "mine")
    fill(net="1", stale="1")
    fill(net="2", weights="2")
    assert held() == {"notes": "mine", "net": "2", "weights": "2"}
    write_text(tmp_path / "weights", "edited")
    with pytest.raises(PoseboxError, match="weights: posebox did not write it"):
        fill(net="3", weights="3")
    assert held() == {"notes": "mine", "net": "2", "weights": "edited"}


@pytest.mark.parametrize("afterwards", ["pass", "raise ImportError", "time.sleep(60)"])
def test_a_ctrl_c_that_a_library_swallows_still_ends_the_command(afterwards):
    program = f"""
import signal, time
from posebox import command, interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.GRACE_SECONDS = 0.2
with command.reporting():
    try:
        signal.raise_signal({signal.SIGINT.value})
    except KeyboardInterrupt:
        {afterwards}
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stderr.strip()) == (130, "Interrupted. The same command carries on.")
