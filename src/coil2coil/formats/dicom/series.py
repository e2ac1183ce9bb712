"""A DICOM series, or several that are one run, as Series, and the derived objects from their Results."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.derive import derive, difference, noise_steps
from coil2coil.formats.dicom.instance import Instance, Slice
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.uids import Uids, series_uid
from coil2coil.identity import digest
from coil2coil.series.joining import Phase, with_phase
from coil2coil.series.limits import KEPT_BYTES, check_size
from coil2coil.series.series import AcquisitionMatrix, Product, Provenance, Result, Series, Volume

COPY = "a copy of another file of its series"
HEADER_BYTES, FRAME_HEADER_BYTES = 200_000, 50_000
"""About what a parsed header takes in memory, and what each frame's functional groups add."""

Stack = list[Slice]


class DicomSeries:
    """Reads every instance once on opening, since what can be read decides every result and so every UID.

    An instance that takes no part is given its `objection`. Instances stay in memory up to `KEPT_BYTES`, and those
    beyond that for one volume at a time.
    """

    def __init__(self, instances: Sequence[Instance], phases: Phases | None = None) -> None:
        """Instances of several series are denoised together where they share a grid. Of copies, the first counts."""
        self._held: dict[Instance, Pixels] = {}
        self._kept: dict[Instance, Pixels] = {}
        self._kept_bytes = 0
        for volume in _volumes(instances):
            self._survey(volume)
        first: dict[str, Instance] = {}
        for instance in instances:
            if not instance.objection and first.setdefault(instance.digest, instance) is not instance:
                instance.objection = Skip(COPY)
        volumes = list(_volumes([first[name] for name in sorted(first)]))
        self.has_repeats = stacks.has_repeats(volumes)
        self.changed: dict[Instance, set[int]] = defaultdict(set)  # the frames that are denoised
        self.groups = stacks.by_geometry(filter(self._admit, (s for volume in volumes for s in stacks.stacks(volume))))
        for instance in self.changed:
            instance.objection = None  # some other frames of it may have been left out
        self.phase_left_out = False
        self.phase_hashes: dict[Instance, list[str]] = defaultdict(list)  # one for each slice whose phase is used
        self.phases = [self._phase(group, phases) if phases else None for group in self.groups]
        self.content = digest(  # of all that decides the pixels
            instances={name: sorted(self.phase_hashes.get(instance, [])) for name, instance in first.items()},
            order=sorted([stack[0].instance.digest for stack in group] for group in self.groups),
        )

    def uids(self, instance: Instance, product: Product, provenance: Provenance) -> Uids:
        return Uids(series_uid(instance.series[:2], self.content, product, provenance), instance.digest)

    def series(self, group: list[Stack]) -> Series:
        """The volumes of one of `groups`."""
        volumes = [Volume((*stack[0].echo, None)[0], (*stack[0].b_value, None)[0], _numbers(stack)) for stack in group]
        shape = (len(group[0]), *group[0][0].shape)
        return Series(
            shape,
            volumes,
            lambda index: self._real(group[index]),
            stacks.voxel_steps(group[0]),
            origin=stacks.origin(group[0]),
            is_oriented=bool(group[0][0].position),
            acquisition_matrix=_acquisition_matrix(group),
        )

    def process(
        self,
        denoise: Callable[[Series], Iterable[Result]],
        provenance: Provenance,
        wanted: Iterable[Instance],
        observe: Callable[[Stack, Result], Result] = lambda stack, result: result,
    ) -> Iterator[tuple[Instance, Callable[[Product], bytes]]]:
        """Each wanted instance as soon as all its frames are done, with a function that gives a derived file.

        Every result passes through `observe`, which may take away a noise map that is not to be written.
        """
        left = Counter(one.instance for group in self.groups for stack in group for one in stack)
        left = Counter({instance: left[instance] for instance in wanted})
        started: dict[Instance, tuple[Pixels, dict[Product, np.ndarray]]] = {}
        for group, phase in zip(self.groups, self.phases, strict=True):
            if not any(left[one.instance] for stack in group for one in stack):
                continue
            series = self.series(group)
            for stack, result in zip(group, denoise(with_phase(series, phase) if phase else series), strict=True):
                result, held = observe(stack, result), self._hold(stack)
                changes = np.abs(result.image) - np.abs(result.source) if phase else result.image - result.source
                for number, one in enumerate(stack):
                    if not left[instance := one.instance]:
                        continue
                    if instance not in started:
                        started[instance] = held[instance], {Product.DENOISED: held[instance].stored.copy()}
                    (pixels, stored), place = started[instance], (one.frame, *one.tile)
                    stored[Product.DENOISED][place] = pixels.moved(pixels.stored[place], changes[number], one.rescale)
                    if result.noise is not None:
                        if Product.NOISE not in stored:
                            stored[Product.NOISE] = np.zeros(pixels.stored.shape, "<i2")
                        stored[Product.NOISE][place] = noise_steps(result.noise[number], one.rescale[0])
                    left[instance] -= 1
                    if not left[instance]:
                        yield instance, partial(self._derive, instance, *started.pop(instance), provenance)

    def close(self) -> None:
        self._held, self._kept = {}, {}

    def _derive(
        self,
        instance: Instance,
        pixels: Pixels,
        values: dict[Product, np.ndarray],
        provenance: Provenance,
        product: Product,
    ) -> bytes:
        stored = difference(pixels.stored, values[Product.DENOISED]) if product is Product.RESIDUAL else values[product]
        return derive(
            pixels.dataset,
            stored,
            self.changed[instance],
            product,
            provenance,
            self.uids(instance, product, provenance),
        )

    def _phase(self, group: list[Stack], phases: Phases) -> Phase | None:
        """The group's phase, if every slice has just one and its scale is certain."""
        found = [[phases.of(one) for one in stack] for stack in group]
        if not any(map(any, found)):
            return None
        with suppress(InputError, OSError):
            if all(len(matches) == 1 for stack in found for matches in stack):
                angles = [[matches[0] for matches in stack] for stack in found]
                read = StackReader(angles, lambda one: self._held.get(one) or self._decoded(one))
                series = replace(self.series(group), read=read)
                hashes = [
                    (one.instance, hashlib.sha256(plane.data).hexdigest())
                    for index, stack in enumerate(group)
                    for one, plane in zip(stack, series.read(index), strict=True)
                ]
                if phase := Phase.scaled(series):
                    read.forget()
                    for instance, plane_hash in hashes:
                        self.phase_hashes[instance].append(plane_hash)
                    return phase
        self.phase_left_out = True
        return None

    def _survey(self, volume: Stack) -> None:
        instances = dict.fromkeys(one.instance for one in volume)
        self._held = {instance: pixels for instance, pixels in self._held.items() if instance in instances}
        for instance in (one for one in instances if not (one.digest or one.objection)):
            try:
                check_size((*volume[0].shape, len(volume)))
                self._held[instance] = self._load(instance)
            except (InputError, OSError, MemoryError) as error:
                instance.objection = type(error)(*error.args)

    def _decoded(self, instance: Instance) -> Pixels:
        if instance in self._kept:
            return self._kept[instance]
        pixels = Pixels.take(instance.load())
        n_bytes = pixels.stored.nbytes + HEADER_BYTES + FRAME_HEADER_BYTES * instance.n_frames
        if self._kept_bytes + n_bytes <= KEPT_BYTES:
            self._kept[instance] = pixels
            self._kept_bytes += n_bytes
        return pixels

    def _load(self, instance: Instance) -> Pixels:
        if instance.digest and instance in self._kept:
            return self._kept[instance]
        pixels = self._decoded(instance)
        found = digest(uid=instance.uid, pixels=pixels.facts(), slices=[one.facts() for one in instance.slices])
        if instance.digest not in ("", found):
            raise InputError("a file of its series changed while it was being read; run the same command again")
        instance.digest = found
        return pixels

    def _hold(self, stack: Stack) -> dict[Instance, Pixels]:
        instances = dict.fromkeys(one.instance for one in stack)
        if not instances.keys() <= self._held.keys():
            self._held = {instance: self._held[instance] for instance in instances if instance in self._held}
            self._held |= {instance: self._load(instance) for instance in instances if instance not in self._held}
        return self._held

    def _admit(self, stack: Stack) -> bool:
        """Whether the stack's values are those of a magnitude image."""
        finding = None if stack[0].said_magnitude else finding_from_values(self._real(stack))
        for one in stack:
            if finding:
                one.instance.objection = Skip(str(finding))
            else:
                self.changed[one.instance].add(one.frame)
        return not finding

    def _real(self, stack: Stack) -> np.ndarray:
        return _real_values(stack, self._hold(stack))


class StackReader:
    """A series' `read`, from other pixels than its own. It holds only those of the last stack."""

    def __init__(self, group: list[Stack], load: Callable[[Instance], Pixels]) -> None:
        self._group, self._load = group, load
        self._held: dict[Instance, Pixels] = {}

    def __call__(self, index: int) -> np.ndarray:
        instances = dict.fromkeys(one.instance for one in self._group[index])
        self._held = {one: self._held.get(one) or self._load(one) for one in instances}
        return _real_values(self._group[index], self._held)

    def forget(self) -> None:
        self._held = {}


def _volumes(instances: Sequence[Instance]) -> Iterator[Stack]:
    """No volume takes slices from two series."""
    slices: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    for instance in instances:
        slices[instance.series] += instance.slices
    for of_one_series in slices.values():
        yield from stacks.volumes(of_one_series)


def _real_values(stack: Stack, pixels: dict[Instance, Pixels]) -> np.ndarray:
    """(n_slices, rows, columns), after each slice's own rescale."""
    values = np.empty((len(stack), *stack[0].shape), np.float32)
    for plane, one in zip(values, stack, strict=True):
        plane[:] = pixels[one.instance].real(pixels[one.instance].stored[one.frame][one.tile], one.rescale)
    return values


def _acquisition_matrix(group: list[Stack]) -> AcquisitionMatrix:
    """The acquisition matrix of a group of stacks, if all their slices state the same one."""
    first = group[0][0]
    if not (first.encoding and first.position) or any(one.encoding != first.encoding for one in chain(*group)):
        return AcquisitionMatrix()
    return first.encoding.matrix((1, *first.shape), (1, *first.spacing))


def _numbers(stack: Stack) -> tuple[int, ...]:
    numbers = [one.instance.instance_number for one in stack]
    return tuple(number for number in numbers if number is not None) if None not in numbers else ()
