"""Finding the volume files that belong together: a magnitude and its phase, and the images of one collection."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

from coil2coil.formats import bids
from coil2coil.formats.names import split_ending
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volumes import Member

FEWEST_ECHOES = 3
"""A phase is denoised, and so written, only where there are enough echoes to see that it evolves smoothly."""
SAME_PLACE = 0.01
"""Millimetres by which the affines of one grid may differ."""
PART = r"(?i)_part-(mag|phase)(?=_)|(^|[_.\- ])(mag|magnitude|ph|pha|phase)(?=\d?$)"
ECHO = r"_echo-\d+"
COLLECTION = rf"{ECHO}|_flip-\d+|_inv-\d+|_mt-(on|off)|_acq-[^_]*(?=.*_MPM$)"
"""The BIDS entities that tell the files of one quantitative scan apart. An MPM names its weightings by `acq`."""
SESSION = r"(?:^sub|_ses)-[A-Za-z0-9+]+"


def group_images(
    images: Sequence[ImageSource], *, together: bool, separately: bool, in_data_set: bool
) -> list[list[Member[ImageSource]]]:
    """The members of each job. `together` joins all files of one grid, though only within a BIDS session."""
    magnitudes = [image for image in images if not image.phase_reason]
    phases = _phases(images)
    groups = defaultdict(list)
    for image in magnitudes:
        path = image.entry.source
        key: Hashable = image
        if together:
            key = path.parent.parent if in_data_set else tuple(re.findall(SESSION, path.name))
        elif image.n_volumes == 1 and not separately:  # a file with time points is a series, whose statistics must hold
            key = _without(COLLECTION, path) if re.search(COLLECTION, split_ending(path.name)[0]) else image
        groups[key, image.shape[:3], image.is_complex].append(image)
    found = []
    for group in (group for alike in groups.values() for group in _by_grid(alike)):
        n_echoes = Counter[Path]()
        for image in group:
            n_echoes[_without(ECHO, image.entry.source)] += image.n_volumes
        members = []
        for image in sorted(group, key=_natural_order):
            has_echoes = n_echoes[_without(ECHO, image.entry.source)] >= FEWEST_ECHOES and not separately
            members.append(Member(image, phases.get(image), writes_phase=image in phases and has_echoes))
        found.append(members)
    return found


def family(path: Path) -> str:
    """A name that a volume file shares with its sidecars, its phase, its noise scan and the rest of its collection."""
    stem, ending = split_ending(path.name)
    stem = stem if ending else Path(re.sub(r"(?i)\.gz$", "", stem)).stem.removesuffix("context")
    stem = re.sub(rf"{COLLECTION}|_mod-[^_]*", "", re.sub(PART, "", stem))
    is_of_a_run = bids.entities(stem)["suffix"] in (*bids.TIME_SERIES_SUFFIXES, "noRF") and stem.startswith("sub-")
    return stem.rpartition("_")[0] if is_of_a_run else stem


def _phases(images: Sequence[ImageSource]) -> dict[ImageSource, ImageSource]:
    """The phase of each magnitude whose name matches just one."""
    magnitudes, phases = defaultdict(list), defaultdict(list)
    for image in images:
        if not image.phase_reason:
            magnitudes[_without(PART, image.entry.source)].append(image)
        elif "EchoTime2" not in image.fields:  # else it is the difference of two phases
            phases[_without(PART, image.entry.source)].append(image)
    return {own[0]: phases[name][0] for name, own in magnitudes.items() if len(own) == len(phases[name]) == 1}


def _by_grid(images: Iterable[ImageSource]) -> list[list[ImageSource]]:
    groups: list[list[ImageSource]] = []
    affines = np.empty((0, 4, 4))
    for image in images:
        affine = np.zeros((4, 4)) if image.affine is None else image.affine
        if (same := np.flatnonzero(np.abs(affines - affine).max(axis=(1, 2), initial=0) <= SAME_PLACE)).size:
            groups[same[0]].append(image)
        else:
            groups.append([image])
            affines = np.concatenate([affines, [affine]])
    return groups


def _natural_order(image: ImageSource) -> list[list[str | int]]:
    """t2 comes before t10, and the echoes of one flip angle stand together."""
    name = image.entry.name
    texts = (re.split(r"(\d+)", text) for text in (re.sub(ECHO, "", name), name))
    return [[int(part) if part.isdecimal() else part for part in parts] for parts in texts]


def _without(pattern: str, path: Path) -> Path:
    stem, ending = split_ending(path.name)
    return path.with_name(f"{re.sub(pattern, '', stem)} {ending}")
