"""Grouping volume files that are denoised together: a magnitude with its phase, and the files of one collection.

A collection is what BIDS calls the files of one quantitative scan, such as its echoes or its flip angles.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from coil2coil.formats import bids
from coil2coil.formats.file_types import split_ending
from coil2coil.study.jobs.image_source import ImageSource
from coil2coil.study.jobs.volumes import Member

MIN_ECHOES_FOR_PHASE = 3
"""A phase is denoised, and so written, only where there are enough echoes to see that it evolves smoothly."""
AFFINE_TOLERANCE_MM = 0.01
"""Two images lie on one grid if no element of their affines differs by more than this."""
PART = r"(?i)_part-(mag|phase)(?=_)|(^|[_.\- ])(mag|magnitude|ph|pha|phase)(?=\d?$)"
"""The part of a name that tells a magnitude from its phase, as BIDS and common converters write it."""
ECHO = r"_echo-\d+"
COLLECTION = rf"{ECHO}|_flip-\d+|_inv-\d+|_mt-(on|off)|_acq-[^_]*(?=.*_MPM$)"
"""The BIDS entities that tell the files of one quantitative scan apart. An MPM names its weightings by `acq`."""
SESSION = r"(?:^sub|_ses)-[A-Za-z0-9+]+"


def group_images(
    images: Sequence[ImageSource], *, together: bool, separately: bool, in_data_set: bool
) -> list[list[Member[ImageSource]]]:
    """Return the members of each job. Only files that share a grid and a data type are ever joined.

    Args:
        together: Join all such files of one session. The default is to join only those of one collection.
        separately: Join no files, although a magnitude is still paired with its phase.
        in_data_set: Whether the files lie in a BIDS data set, whose folders then tell the sessions.
    """
    candidates = defaultdict(list)
    for image in images:
        if image.phase_reason:
            continue
        path = image.entry.source
        key: Hashable = image
        if together:
            key = path.parent.parent if in_data_set else tuple(re.findall(SESSION, path.name))
        # A file with time points is not joined unasked, since that would change the statistics of its noise.
        elif image.n_volumes == 1 and not separately and re.search(COLLECTION, split_ending(path.name)[0]):
            key = _without(COLLECTION, path)
        candidates[key, image.volume_shape, image.is_complex].append(image)
    phase_of = _match_phases(images)
    groups = [group for similar in candidates.values() for group in _split_by_affine(similar)]
    return [_members(group, phase_of, separately=separately) for group in groups]


def _members(
    group: Sequence[ImageSource], phase_of: Mapping[ImageSource, ImageSource], *, separately: bool
) -> list[Member[ImageSource]]:
    """Put a group's magnitudes in order, each with its phase, and decide for each whether that phase is written."""
    n_echoes = Counter[Path]()
    for image in group:
        n_echoes[_without(ECHO, image.entry.source)] += image.n_volumes
    members = []
    for image in sorted(group, key=_natural_order):
        has_echoes = n_echoes[_without(ECHO, image.entry.source)] >= MIN_ECHOES_FOR_PHASE and not separately
        members.append(Member(image, phase_of.get(image), writes_phase=image in phase_of and has_echoes))
    return members


def family_name(path: Path) -> str:
    """Return a name that a volume file shares with its sidecars, its phase, its noise scan and its collection."""
    stem, ending = split_ending(path.name)
    if not ending:  # a sidecar, such as x.json, x.tsv.gz or x_aslcontext.tsv
        uncompressed = re.sub(r"(?i)\.gz$", "", stem)
        stem = Path(uncompressed).stem.removesuffix("context")
    stem = re.sub(PART, "", stem)
    stem = re.sub(rf"{COLLECTION}|_mod-[^_]*", "", stem)
    # A BIDS time series and its noise scan differ only in their suffix.
    is_of_a_run = bids.entities(stem)["suffix"] in (*bids.TIME_SERIES_SUFFIXES, "noRF") and stem.startswith("sub-")
    return stem.rpartition("_")[0] if is_of_a_run else stem


def _match_phases(images: Sequence[ImageSource]) -> dict[ImageSource, ImageSource]:
    """Return the phase image of each magnitude, where exactly one of each kind has the same name apart from `PART`."""
    magnitudes = defaultdict(list)
    phases = defaultdict(list)
    for image in images:
        if not image.phase_reason:
            magnitudes[_without(PART, image.entry.source)].append(image)
        elif "EchoTime2" not in image.fields:  # else it is the difference of two phases
            phases[_without(PART, image.entry.source)].append(image)
    return {own[0]: phases[name][0] for name, own in magnitudes.items() if len(own) == len(phases[name]) == 1}


def _split_by_affine(images: Iterable[ImageSource]) -> list[list[ImageSource]]:
    """Group images by their affines, within `AFFINE_TOLERANCE_MM`. Those without one form a group of their own."""
    groups: list[list[ImageSource]] = []
    affines = np.empty((0, 4, 4))  # of each group's first image
    for image in images:
        affine = np.zeros((4, 4)) if image.affine is None else image.affine
        distances = np.abs(affines - affine).max(axis=(1, 2), initial=0)
        matches = np.flatnonzero(distances <= AFFINE_TOLERANCE_MM)
        if matches.size:
            groups[matches[0]].append(image)
        else:
            groups.append([image])
            affines = np.concatenate([affines, [affine]])
    return groups


def _natural_order(image: ImageSource) -> list[list[str | int]]:
    """Return a sort key by which t2 comes before t10, and the echoes of one flip angle stand together."""
    name = image.entry.name
    texts = (re.split(r"(\d+)", text) for text in (re.sub(ECHO, "", name), name))
    return [[int(part) if part.isdecimal() else part for part in parts] for parts in texts]


def _without(pattern: str, path: Path) -> Path:
    """Return a key that is equal for files in one folder whose names differ only in what `pattern` matches."""
    stem, ending = split_ending(path.name)
    return path.with_name(f"{re.sub(pattern, '', stem)} {ending}")
