"""One DICOM series as Series, and the derived objects from their Results. It knows no file."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.derive import derive, difference, noise_steps
from coil2coil.formats.dicom.instance import Instance, Slice
from coil2coil.formats.dicom.phases import Phases
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.uids import Uids, series_uid
from coil2coil.identity import digest
from coil2coil.series import kinds
from coil2coil.series.joining import Phase, with_phase
from coil2coil.series.limits import check_size
from coil2coil.series.series import Product, Provenance, Result, Series, Volume
from coil2coil.series.values import reason_from_values

COPY = "a copy of another file of its series"

Stack = list[Slice]


class DicomSeries:
    """Reads every instance once on opening, since what can be read decides every result and so every UID.

    An instance that takes no part is given its `objection`. Pixels are in memory for one volume at a time.
    """

    def __init__(self, instances: Sequence[Instance], phases: Phases | None = None) -> None:
        """Of several copies of one instance, the first counts."""
        self._held: dict[Instance, Pixels] = {}
        for volume in stacks.volumes(one for instance in instances for one in instance.slices):
            self._survey(volume)
        first: dict[str, Instance] = {}
        for instance in instances:
            if not instance.objection and first.setdefault(instance.digest, instance) is not instance:
                instance.objection = Skip(COPY)
        volumes = list(stacks.volumes(one for name in sorted(first) for one in first[name].slices))
        self.has_repeats = stacks.has_repeats(volumes)
        self.changed: dict[Instance, set[int]] = defaultdict(set)  # the frames that are denoised
        self.groups = stacks.by_geometry(filter(self._admit, (s for volume in volumes for s in stacks.stacks(volume))))
        for instance in self.changed:
            instance.objection = None  # some other frames of it may have been left out
        self.phase_left_out = False
        self.phases = [self._phase(group, phases) if phases else None for group in self.groups]
        self._content = digest(instances=sorted(first), phases=[found and found[1] for found in self.phases])

    def uids(self, instance: Instance, product: Product, made: Provenance) -> Uids:
        return Uids(series_uid(instance.series[:2], self._content, product, made), instance.digest)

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
        )

    def process(
        self, denoise: Callable[[Series], Iterable[Result]], made: Provenance, wanted: Iterable[Instance]
    ) -> Iterator[tuple[Instance, Callable[[Product], bytes]]]:
        """Each wanted instance as soon as all its frames are done, with a function that gives a derived file."""
        left = Counter(one.instance for group in self.groups for stack in group for one in stack)
        left = Counter({instance: left[instance] for instance in wanted})
        started: dict[Instance, tuple[Pixels, dict[Product, np.ndarray]]] = {}
        for group, phase in zip(self.groups, self.phases, strict=True):
            if not any(left[one.instance] for stack in group for one in stack):
                continue
            series = self.series(group)
            for stack, result in zip(group, denoise(with_phase(series, phase[0]) if phase else series), strict=True):
                held = self._hold(stack)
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
                        yield instance, partial(self._derive, instance, *started.pop(instance), made)

    def close(self) -> None:
        self._held = {}

    def _derive(
        self, instance: Instance, pixels: Pixels, values: dict[Product, np.ndarray], made: Provenance, product: Product
    ) -> bytes:
        stored = difference(pixels.stored, values[Product.DENOISED]) if product is Product.RESIDUAL else values[product]
        return derive(pixels.dataset, stored, self.changed[instance], product, made, self.uids(instance, product, made))

    def _phase(self, group: list[Stack], phases: Phases) -> tuple[Phase, str] | None:
        """The group's phase and a hash of it, if every slice has just one and its scale is certain."""
        found = [[phases.of(one) for one in stack] for stack in group]
        if not any(map(any, found)):
            return None
        with suppress(InputError, OSError):
            if all(len(matches) == 1 for stack in found for matches in stack):
                angles = [[matches[0] for matches in stack] for stack in found]
                read = StackReader(angles, lambda one: self._held.get(one) or Pixels.take(one.load()))
                series = replace(self.series(group), read=read)
                hashes = [hashlib.sha256(series.read(index).data).hexdigest() for index in range(len(group))]
                if phase := Phase.scaled(series):
                    read.forget()
                    return phase, digest(volumes=hashes)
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

    def _load(self, instance: Instance) -> Pixels:
        pixels = Pixels.take(instance.load())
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
        reason = None if stack[0].said_magnitude else reason_from_values(self._real(stack))
        for one in stack:
            if reason:
                one.instance.objection = Skip(kinds.with_evidence(reason))
            else:
                self.changed[one.instance].add(one.frame)
        return not reason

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


def _real_values(stack: Stack, pixels: dict[Instance, Pixels]) -> np.ndarray:
    """(n_slices, rows, columns), after each slice's own rescale."""
    values = np.empty((len(stack), *stack[0].shape), np.float32)
    for plane, one in zip(values, stack, strict=True):
        plane[:] = pixels[one.instance].real(pixels[one.instance].stored[one.frame][one.tile], one.rescale)
    return values


def _numbers(stack: Stack) -> tuple[int, ...]:
    numbers = [one.instance.instance_number for one in stack]
    return tuple(number for number in numbers if number is not None) if None not in numbers else ()
