import errno
import os

import pytest

from gpufer.corpus import find_clips
from gpufer.errors import GpuferError
from tests.corpus.trees import frames, ids, make


@pytest.fixture
def videos(tmp_path):
    return make(tmp_path / "videos", "cat/000.mp4", "dog/000.mp4")


BOTH = ["videos/cat/000.mp4", "videos/dog/000.mp4"]


def test_a_clip_is_named_by_its_folder_and_stamped(videos):
    status = (videos / "cat/000.mp4").stat()
    cat, dog = find_clips([videos])
    assert [cat.id, dog.id] == BOTH
    assert cat.source == str(videos / "cat/000.mp4")
    assert (cat.size, cat.mtime_ns, cat.problem) == (1, status.st_mtime_ns, "")


@pytest.mark.parametrize("spelling", [".", "./", "../videos/", "cat/..", "../videos/."])
def test_the_spelling_of_an_input_changes_no_id(videos, monkeypatch, spelling):
    monkeypatch.chdir(videos)
    assert ids(spelling) == BOTH


def test_a_corpus_that_moved_keeps_its_ids(videos, tmp_path):
    (tmp_path / "new").mkdir()
    assert ids(videos.rename(tmp_path / "new/videos")) == BOTH


def test_suffixes_in_any_case_and_any_file_that_is_named(tmp_path):
    names = ["a.MP4", "b.Gif", "c.mts", "d:%d.webm", "é 表情/a b.mov"]
    root = make(tmp_path / "v", *names, "take.bin")
    assert ids(root) == [f"v/{name}" for name in names]
    assert ids(root / "take.bin") == ["v/take.bin"]


def test_junk_is_passed_over(videos):
    make(videos, ".DS_Store", "cat/._000.mp4", "__MACOSX/cat/000.mp4", "Thumbs.db", "notes.txt")
    make(videos, ".cache/a.mp4", "scores.csv", "$RECYCLE.BIN/a.mp4")
    assert ids(videos) == BOTH


def test_a_name_that_is_not_utf8_has_a_storable_id_and_a_usable_source(tmp_path):
    root = make(tmp_path / "v", os.fsdecode(b"\xe9/a.mp4"), os.fsdecode(b"\xe8/a.mp4"))
    clips = find_clips([root], "folders")
    assert [(clip.id, clip.label) for clip in clips] == [
        (r"v/\xe8/a.mp4", r"\xe8"),
        (r"v/\xe9/a.mp4", r"\xe9"),
    ]
    assert all(os.path.exists(clip.source) for clip in clips)


def test_a_folder_of_frames_is_one_clip_stamped_by_its_frames(tmp_path):
    root = make(tmp_path / "v", *frames("a", 12), "a/poster.jpg")
    os.utime(root / "a/5.png", ns=(0, 2 * 10**18))
    (clip,) = find_clips([root])
    assert (clip.id, clip.size, clip.mtime_ns) == ("v/a", 12, 2 * 10**18)
    assert ids(root / "a") == ["a"]


@pytest.mark.parametrize(
    "pictures",
    [
        ["cat/000.jpg", "cat/poster.jpg", "cat/000.mp4.png"],
        ["cat/000_1.jpg", "cat/000_2.jpg", "cat/000_3.jpg"],
        ["cover.png"],
        ["figure1.png", "figure2.png"],
        ["docs/logo.png"],
        frames("Thumbnails"),
    ],
)
def test_pictures_that_lie_about_are_no_clip(videos, pictures):
    assert ids(make(videos, *pictures)) == BOTH


def test_frames_are_a_clip_beside_a_video_or_a_folder(tmp_path):
    root = make(tmp_path / "v", *frames("a"), "a/preview.mp4", *frames("b"), *frames("b/crops"))
    assert ids(root) == ["v/a", "v/a/preview.mp4", "v/b", "v/b/crops"]


def test_one_numbered_frame_is_a_clip_so_that_it_fails_by_name(tmp_path):
    assert ids(make(tmp_path / "v", "a/0.png")) == ["v/a"]


def test_loops_are_passed_over(videos, tmp_path):
    make(tmp_path, "elsewhere/a.mp4")
    links = {"cat/up": "..", "out": "..", "me.mp4": "me.mp4", "cat/d": "../dog", "dog/c": "../cat"}
    for link, target in links.items():
        (videos / link).symlink_to(target)
    assert ids(videos) == BOTH


def test_links_are_followed_and_two_to_one_target_are_two_clips(tmp_path):
    root = make(tmp_path, "raw/a.mp4", "v/own/b.mp4") / "v"
    (tmp_path / "raw/back").symlink_to(root)
    for link, target in {"x": "../raw", "y": "../raw", "z": "own", "c.mp4": "own/b.mp4"}.items():
        (root / link).symlink_to(target)
    assert ids(root) == ["v/c.mp4", "v/own/b.mp4", "v/x/a.mp4", "v/y/a.mp4", "v/z/b.mp4"]


def test_a_linked_input_keeps_the_name_given(videos, tmp_path):
    (tmp_path / "link").symlink_to(videos)
    assert ids(tmp_path / "link") == ["link/cat/000.mp4", "link/dog/000.mp4"]


def test_what_cannot_be_read_is_a_named_failure(tmp_path, monkeypatch):
    root = make(tmp_path / "v", "locked/a.mp4", *frames("gap"))
    for link in ("a.mp4", "disk", "notes.txt", "gap/4.png"):
        (root / link).symlink_to("gone")
    os.mkfifo(root / "pipe.mp4")
    scandir = os.scandir

    def guarded(path):  # permissions do not bind root, who runs many CI jobs
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    assert {clip.id: clip.problem for clip in find_clips([root])} == {
        "v/a.mp4": "the link's target is missing",
        "v/disk": "the link's target is missing",
        "v/gap": "the frame '4.png' cannot be read: No such file or directory",
        "v/locked": "the folder cannot be read: Permission denied",
        "v/pipe.mp4": "it is a pipe or a device, not a file",
    }


def test_a_source_that_several_inputs_reach_is_one_clip_in_any_order(videos, tmp_path):
    (tmp_path / "watch").symlink_to(videos)
    inputs = [videos / "cat/000.mp4", videos / "dog", tmp_path / "watch", videos, videos]
    assert ids(*inputs) == ids(*reversed(inputs)) == BOTH


def test_files_of_one_name_in_two_folders_are_two_clips(videos):
    assert ids(videos / "dog/000.mp4", videos / "cat/000.mp4") == ["cat/000.mp4", "dog/000.mp4"]


def test_two_sources_with_one_id_are_refused_by_name(tmp_path):
    make(tmp_path, "a/v/1.mp4", "b/v/1.mp4")
    with pytest.raises(GpuferError, match=r"a/v/1.mp4 and .*b/v/1.mp4 would both have the id"):
        ids(tmp_path / "a/v", tmp_path / "b/v")


def test_a_folders_manifest_is_not_used_but_pointed_out(videos, caplog):
    make(videos, "scores.csv", text="frame,score\n")
    ids(videos)
    assert not caplog.messages
    make(videos, "labels.csv", text="path,label\ncat/000.mp4,cat\n")
    assert [clip.label for clip in find_clips([videos / "labels.csv", videos])] == ["cat", ""]
    assert not caplog.messages
    assert [clip.label for clip in find_clips([videos])] == ["", ""]
    assert "labels.csv looks like a manifest" in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "does not exist"), ("empty", "no clips"), ("list.XLSX", "save it as CSV")],
)
def test_an_input_that_gives_nothing_says_why(tmp_path, name, cause):
    make(tmp_path, "empty/notes.txt", "list.XLSX")
    with pytest.raises(GpuferError, match=cause):
        ids(tmp_path / name)


@pytest.mark.parametrize("inputs", [[], [""]])
def test_no_input_is_not_the_current_folder(videos, monkeypatch, inputs):
    monkeypatch.chdir(videos)
    with pytest.raises(GpuferError):
        find_clips(inputs)
