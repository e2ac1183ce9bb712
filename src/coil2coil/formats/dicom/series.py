"""Turning DICOM instances into `Series` for the denoiser, and its results into derived DICOM objects."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from coil2coil.errors import InputError, Skip
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.formats.dicom import stacks
from coil2coil.formats.dicom.derive import derive, stored_noise, stored_residual
from coil2coil.formats.dicom.instance import Instance
from coil2coil.formats.dicom.phases import PhaseIndex
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.dicom.slices import Slice
from coil2coil.formats.dicom.uids import Uids, series_uid
from coil2coil.hashing import digest
from coil2coil.series.joining import PhaseSeries, with_phase
from coil2coil.series.limits import MAX_CACHED_BYTES, check_size
from coil2coil.series.series import AcquisitionMatrix, Product, Provenance, Result, Series, Volume

HEADER_BYTES, FRAME_HEADER_BYTES = 200_000, 50_000
"""About what a parsed header takes in memory, and what each frame's functional groups add."""

Stack = list[Slice]


class DuplicateInstance(Skip):
    """An instance is skipped because another file of its series has the same UID and the same content."""


@dataclass
class _PendingOutput:
    """The stored values of an instance's outputs, while its slices are denoised one stack at a time.

    Attributes:
        source: The instance's attributes and noisy pixels.
        denoised: (n_frames, rows, columns). Frames that are not denoised keep the source's values.
        noise: The noise map, of the same shape, if one is to be written.
    """

    source: Pixels
    denoised: np.ndarray
    noise: np.ndarray | None = None

    def put(self, one: Slice, change: np.ndarray, sigma: np.ndarray | None) -> None:
        """Record the change in one slice's real values, and its noise level. Both are (rows, columns)."""
        region = (one.frame, *one.tile)
        self.denoised[region] = self.source.add_real_change(self.source.stored[region], change, one.rescale)
        if sigma is not None:
            if self.noise is None:
                self.noise = np.zeros(self.denoised.shape, "<i2")
            self.noise[region] = stored_noise(sigma, one.rescale.slope)

    def stored(self, product: Product) -> np.ndarray:
        """Return the stored values of one product, (n_frames, rows, columns)."""
        if product is Product.DENOISED:
            return self.denoised
        if product is Product.RESIDUAL:
            return stored_residual(self.source.stored, self.denoised)
        assert product is Product.NOISE and self.noise is not None
        return self.noise


class DicomSeries:
    """The instances of one DICOM series, or of several that are denoised together, sorted into groups of stacks.

    Every instance is decoded once on opening, because which ones can be read decides every result, and so every UID. An
    instance that takes no part is given a `skip_reason`. Decoded instances are cached up to `MAX_CACHED_BYTES`.
    Beyond that, only those of the current stack stay in memory.

    Attributes:
        groups: The stacks of magnitude slices, grouped by grid. Each group is one `Series`.
        phases: The phase of each group, or None where it is not used.
        phase_left_out: Whether some group has phase images that could not be used.
        phase_hashes: For each instance, a hash of the phase of each of its slices whose phase is used.
        changed: The indices of the frames of each instance that are denoised.
        has_repeats: Whether some position was imaged more than once at one echo time.
        content_hash: A hash of everything in the sources that decides the denoised pixels.
    """

    def __init__(self, instances: Sequence[Instance], phases: PhaseIndex | None = None) -> None:
        """Decode, hash and sort the instances. Of several copies of one, the first is used.

        Args:
            phases: The study's phase slices, if magnitudes are to be denoised together with their phase.
        """
        self._current: dict[Instance, Pixels] = {}
        self._cache: dict[Instance, Pixels] = {}
        self._cache_bytes = 0
        for volume in _volumes_by_series(instances):
            self._hash_instances(volume)

        originals: dict[str, Instance] = {}  # the first instance with each digest
        for instance in instances:
            if instance.skip_reason:
                continue
            if originals.setdefault(instance.digest, instance) is not instance:
                instance.skip_reason = DuplicateInstance("a copy of another file of its series")

        # Sorting by digest makes the result independent of the files' names.
        volumes = list(_volumes_by_series([originals[name] for name in sorted(originals)]))
        self.has_repeats = stacks.has_repeats(volumes)
        self.changed: dict[Instance, set[int]] = defaultdict(set)
        admitted = [stack for volume in volumes for stack in stacks.stacks(volume) if self._admit(stack)]
        self.groups = stacks.by_geometry(admitted)
        for instance in self.changed:
            instance.skip_reason = None  # it is written even if some other frames of it were left out

        self.phase_left_out = False
        self.phase_hashes: dict[Instance, list[str]] = defaultdict(list)
        self.phases = [self._matching_phase(group, phases) if phases else None for group in self.groups]
        self.content_hash = self._content_digest(originals)

    def uids(self, instance: Instance, product: Product, provenance: Provenance) -> Uids:
        """Return the UIDs of the object that is derived from an instance."""
        return Uids(
            series_uid(instance.series.study_and_series, self.content_hash, product, provenance), instance.digest
        )

    def series(self, group: list[Stack]) -> Series:
        """Return one of `groups` as a series of magnitude volumes."""
        return Series(
            shape=(len(group[0]), *group[0][0].shape),
            volumes=[_describe_volume(stack) for stack in group],
            read=lambda index: self._read_stack(group[index]),
            steps=stacks.voxel_steps(group[0]),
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
        """Denoise the groups that hold the `wanted` instances.

        Args:
            denoise: Returns the result for each volume of a series.
            observe: Is called with each result, and returns the one to use. It may remove a noise map that is not to be
                written.

        Yields:
            Each wanted instance as soon as all its slices are done, with a function that encodes a product as a DICOM
                file.
        """
        n_slices = Counter(one.instance for group in self.groups for stack in group for one in stack)
        n_slices_left = Counter({instance: n_slices[instance] for instance in wanted})
        pending: dict[Instance, _PendingOutput] = {}
        for group, phase in zip(self.groups, self.phases, strict=True):
            if not any(n_slices_left[one.instance] for stack in group for one in stack):
                continue
            series = self.series(group)
            if phase:
                series = with_phase(series, phase)
            for stack, result in zip(group, denoise(series), strict=True):
                result = observe(stack, result)
                sources = self._load_stack(stack)
                changes = np.abs(result.image) - np.abs(result.source) if phase else result.image - result.source
                for index, one in enumerate(stack):
                    instance = one.instance
                    if not n_slices_left[instance]:
                        continue
                    if instance not in pending:
                        pending[instance] = _PendingOutput(sources[instance], sources[instance].stored.copy())
                    pending[instance].put(one, changes[index], None if result.noise is None else result.noise[index])
                    n_slices_left[instance] -= 1
                    if not n_slices_left[instance]:
                        yield instance, partial(self._derive, instance, pending.pop(instance), provenance)

    def close(self) -> None:
        """Free the pixels that are held in memory. They are read again if they are needed."""
        self._current = {}
        self._cache = {}

    def _content_digest(self, originals: dict[str, Instance]) -> str:
        """Hash the instances and their phases, the order of the volumes, and any matrix that implies interpolation."""
        fields: dict[str, object] = {
            "instances": {name: sorted(self.phase_hashes.get(one, [])) for name, one in originals.items()},
            "order": sorted([stack[0].instance.digest for stack in group] for group in self.groups),
        }
        smaller_matrices = []
        for group in self.groups:
            first, matrix = group[0][0], _acquisition_matrix(group)
            n_rows, n_columns = first.shape
            acquired_shape = (matrix.rows or n_rows, matrix.columns or n_columns)
            if acquired_shape != first.shape:
                smaller_matrices.append((first.instance.digest, acquired_shape))
        if smaller_matrices:
            fields["acquired_shapes"] = sorted(smaller_matrices)
        return digest(**fields)

    def _derive(self, instance: Instance, output: _PendingOutput, provenance: Provenance, product: Product) -> bytes:
        uids = self.uids(instance, product, provenance)
        return derive(output.source.dataset, output.stored(product), self.changed[instance], product, provenance, uids)

    def _matching_phase(self, group: list[Stack], phases: PhaseIndex) -> PhaseSeries | None:
        """Return a group's phase, if every slice has exactly one and its scale is certain."""
        found = [[phases.of(one) for one in stack] for stack in group]
        if not any(map(any, found)):
            return None
        with suppress(InputError, OSError):
            if all(len(matches) == 1 for stack in found for matches in stack):
                phase_stacks = [[matches[0] for matches in stack] for stack in found]
                read = StackReader(phase_stacks, lambda one: self._current.get(one) or self._decoded(one))
                series = replace(self.series(group), read=read)
                hashes = [
                    (one.instance, hashlib.sha256(plane.data).hexdigest())
                    for index, stack in enumerate(group)
                    for one, plane in zip(stack, series.read(index), strict=True)
                ]
                if phase := PhaseSeries.from_series(series):
                    read.forget()
                    for instance, plane_hash in hashes:
                        self.phase_hashes[instance].append(plane_hash)
                    return phase
        self.phase_left_out = True
        return None

    def _hash_instances(self, volume: Stack) -> None:
        """Decode the instances of a volume to set their digests. One that fails gets a `skip_reason`."""
        instances = dict.fromkeys(one.instance for one in volume)
        self._current = {instance: pixels for instance, pixels in self._current.items() if instance in instances}
        for instance in instances:
            if instance.digest or instance.skip_reason:
                continue
            try:
                check_size((*volume[0].shape, len(volume)))
                self._current[instance] = self._load_and_hash(instance)
            except (InputError, OSError, MemoryError) as error:
                instance.skip_reason = type(error)(*error.args)

    def _decoded(self, instance: Instance) -> Pixels:
        """Return an instance's pixels from the cache, or decode them and cache them if there is room."""
        if instance in self._cache:
            return self._cache[instance]
        pixels = Pixels.decode(instance.load())
        n_bytes = pixels.stored.nbytes + HEADER_BYTES + FRAME_HEADER_BYTES * instance.n_frames
        if self._cache_bytes + n_bytes <= MAX_CACHED_BYTES:
            self._cache[instance] = pixels
            self._cache_bytes += n_bytes
        return pixels

    def _load_and_hash(self, instance: Instance) -> Pixels:
        """Return an instance's pixels, and set its digest or check that it has not changed since."""
        if instance.digest and instance in self._cache:
            return self._cache[instance]
        pixels = self._decoded(instance)
        slices = [one.hashed_values() for one in instance.slices]
        content = digest(uid=instance.uid, pixels=pixels.hashed_values(), slices=slices)
        if instance.digest not in ("", content):
            raise InputError("a file of its series changed while it was being read; run the same command again")
        instance.digest = content
        return pixels

    def _load_stack(self, stack: Stack) -> dict[Instance, Pixels]:
        """Return the pixels of a stack's instances, and let go of those of the stack before."""
        instances = dict.fromkeys(one.instance for one in stack)
        if not instances.keys() <= self._current.keys():
            self._current = {instance: self._current[instance] for instance in instances if instance in self._current}
            self._current |= {
                instance: self._load_and_hash(instance) for instance in instances if instance not in self._current
            }
        return self._current

    def _admit(self, stack: Stack) -> bool:
        """Whether a stack is a magnitude image. If so its frames are noted in `changed`, and if not it is skipped."""
        finding = None if stack[0].is_stated_magnitude else finding_from_values(self._read_stack(stack))
        for one in stack:
            if finding:
                one.instance.skip_reason = Skip(str(finding))
            else:
                self.changed[one.instance].add(one.frame)
        return not finding

    def _read_stack(self, stack: Stack) -> np.ndarray:
        return _real_values(stack, self._load_stack(stack))


class StackReader:
    """A `read` function for a `Series` whose pixels come from `load`. It keeps those of the last stack it read."""

    def __init__(self, group: list[Stack], load: Callable[[Instance], Pixels]) -> None:
        self._group = group
        self._load = load
        self._current: dict[Instance, Pixels] = {}

    def __call__(self, index: int) -> np.ndarray:
        instances = dict.fromkeys(one.instance for one in self._group[index])
        self._current = {one: self._current.get(one) or self._load(one) for one in instances}
        return _real_values(self._group[index], self._current)

    def forget(self) -> None:
        """Free the pixels of the last stack."""
        self._current = {}


def _volumes_by_series(instances: Sequence[Instance]) -> Iterator[Stack]:
    """Sort the instances' slices into volumes, none of which takes slices from two series."""
    slices: dict[tuple[str, ...], list[Slice]] = defaultdict(list)
    for instance in instances:
        slices[instance.series] += instance.slices
    for of_one_series in slices.values():
        yield from stacks.volumes(of_one_series)


def _real_values(stack: Stack, pixels: dict[Instance, Pixels]) -> np.ndarray:
    """Return a stack's real values, (n_slices, rows, columns), each slice with its own rescale applied."""
    values = np.empty((len(stack), *stack[0].shape), np.float32)
    for plane, one in zip(values, stack, strict=True):
        source = pixels[one.instance]
        plane[:] = source.to_real(source.stored[one.frame][one.tile], one.rescale)
    return values


def _acquisition_matrix(group: list[Stack]) -> AcquisitionMatrix:
    """Return the acquisition matrix of a group of stacks, if all their slices state the same one."""
    first = group[0][0]
    if not (first.encoding and first.position) or any(one.encoding != first.encoding for one in chain(*group)):
        return AcquisitionMatrix()
    return first.encoding.matrix((1, *first.shape), (1, *first.spacing))


def _describe_volume(stack: Stack) -> Volume:
    """Collect a stack's echo time, its b-value, and its instance numbers if every slice has one."""
    numbers = [one.instance.instance_number for one in stack if one.instance.instance_number is not None]
    return Volume(
        echo_time=next(iter(stack[0].echo), None),
        b_value=next(iter(stack[0].contrast.b_value), None),
        instances=tuple(numbers) if len(numbers) == len(stack) else (),
    )
