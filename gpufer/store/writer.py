"""Streaming entries into one feature file."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from typing import Any, BinaryIO, Self

import h5py
import numpy as np

from gpufer.store import layout
from gpufer.store.entries import Entry, RowBank
from gpufer_kernels.constants import PLANES


@dataclass
class Contents:
    """All that a feature file will hold."""

    entries: Mapping[str, Entry]
    bank: RowBank
    settings: Mapping[str, Any]
    shard: layout.Shard | None
    provenance: list[dict[str, Any]]

    def totals(self) -> layout.Totals:
        counts = [len(entry.rows) for entry in self.entries.values()]
        failures = counts.count(0)
        return layout.Totals(sum(counts), len(counts) - failures, failures)

    def write(self, file: BinaryIO) -> None:
        entries = [self.entries[id_] for id_ in sorted(self.entries)]
        with _Shield(file) as shield, h5py.File(shield, "w") as h5:
            h5.attrs["format_version"] = layout.FORMAT_VERSION
            h5.attrs["settings"] = json.dumps(self.settings)
            h5.attrs["shard"] = layout.shard_name(self.shard)
            distinct = dict.fromkeys(json.dumps(p, sort_keys=True) for p in self.provenance)
            h5.attrs["provenance"] = f"[{', '.join(distinct)}]"
            _write_failures(h5, [entry for entry in entries if not entry.rows])
            _write_clips(h5, [entry for entry in entries if entry.rows])
            _write_rows(h5, entries, self.bank, shield)
            h5["phog_top"].attrs["regions"] = list(self.settings["regions"])
            h5["phog_top"].attrs["planes"] = list(PLANES)


class _Shield:
    """A file that keeps its first error from HDF5, drops later writes, and raises on exit.

    When a write fails, as on a full disk, HDF5's own file driver crashes the process, and h5py's
    driver for file objects garbles the error.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.check()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._call, name)

    def check(self) -> None:
        if self._error:
            raise self._error

    def _call(self, name: str, *arguments: Any) -> Any:
        if not self._error:
            try:
                return getattr(self._file, name)(*arguments)
            except (OSError, KeyboardInterrupt) as error:
                self._error = error
        if name.startswith("read"):  # HDF5 must not parse what was never written
            self.check()
        return 0


def _write_failures(h5: h5py.File, entries: Sequence[Entry]) -> None:
    for name, field in zip(layout.FAILURE_TEXT, ("clip.id", "clip.label", "reason"), strict=True):
        texts = map(_encode, map(attrgetter(field), entries))
        _write_column(h5, f"failures/{name}", texts, len(entries), h5py.string_dtype())


def _write_clips(h5: h5py.File, entries: Sequence[Entry]) -> None:
    """Write the columns that have one value for all of a clip's rows."""
    count = sum(len(entry.rows) for entry in entries)

    def write(name: str, value_of: Callable[[Any], Any], dtype: np.dtype) -> None:
        values = (value_of(entry.clip) for entry in entries for _ in entry.rows)
        _write_column(h5, name, map(_encode, values) if dtype.hasobject else values, count, dtype)

    for name in layout.CLIP_TEXT:
        write(name, attrgetter(name), h5py.string_dtype())
    for name, field in layout.CLIP_NUMBERS.items():
        write(name, attrgetter(field), np.dtype("<i8"))
    h5.create_group("meta")
    for key in sorted({key for entry in entries for key, text in entry.clip.meta.items() if text}):
        write(layout.meta_path(key), _meta_getter(key), h5py.string_dtype())


def _meta_getter(key: str) -> Callable[[Any], str]:
    return lambda clip: clip.meta.get(key, "")


def _write_column(h5: h5py.File, name: str, values: Iterable, count: int, dtype: np.dtype) -> None:
    dataset, values = h5.create_dataset(name, (count,), dtype), iter(values)
    for low in range(0, count, layout.TEXT_CHUNK_ROWS):
        chunk = np.array(list(islice(values, layout.TEXT_CHUNK_ROWS)), dtype)
        dataset[low : low + len(chunk)] = chunk


def _write_rows(h5: h5py.File, entries: Sequence[Entry], bank: RowBank, shield: _Shield) -> None:
    numbers = np.fromiter(chain.from_iterable(entry.rows for entry in entries), np.int64)
    datasets = {
        name: h5.create_dataset(
            name, (len(numbers), *bank.dtype[name].shape), bank.dtype[name].base
        )
        for name in bank.dtype.names or ()
    }
    for low in range(0, len(numbers), layout.CHUNK_ROWS):
        shield.check()
        records = bank.read(numbers[low : low + layout.CHUNK_ROWS])
        for name, dataset in datasets.items():
            dataset[low : low + len(records)] = records[name]


def _encode(text: str) -> bytes:
    """An HDF5 string cannot hold NUL, and a path need not be UTF-8."""
    return text.replace("\0", "\ufffd").encode("utf-8", "surrogateescape")
