// Where a stack's voxels lie on the screen.

/** @typedef {{across: number, down: number, right: number, letters: string}} Plane The stored axes, and the letters of the top, bottom, left and right sides. */
/** @typedef {{x: number, y: number}} Point Millimetres to the right and down. */
/** @typedef {Point & {zoom: number}} Camera The point is the picture's middle, relative to that of the canvas. */

const MIN_ZOOM = 0.5;
const MAX_ZOOM = 64;

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/**
 * Return the axes of the axial (0), coronal (1) or sagittal (2) plane, in radiological convention.
 * @param {View} view
 * @param {number} number
 * @returns {Plane}
 */
function planeOf(view, number) {
  const [down, right] = view.order.filter((_, place) => place !== number);
  return { across: view.order[number], down, right, letters: ["APRL", "SIRL", "SIAP"][number] };
}

/**
 * Convert an index along a stored axis to its position on the screen, or back.
 * @param {View} view
 * @param {number} axis
 * @param {number} n
 */
function flipped(view, axis, n) {
  return view.flips[axis] ? view.size[axis] - 1 - n : n;
}

/**
 * Return the picture's corner and a voxel's size in a canvas, in CSS pixels. `scale` is the pixels per millimetre.
 * @param {HTMLElement} canvas
 * @param {View} view
 * @param {Plane} plane
 * @param {Camera} camera
 */
function frame(canvas, view, plane, camera) {
  const [wide, high] = [plane.right, plane.down].map((axis) => view.size[axis] * view.spacing[axis]);
  const scale = camera.zoom * Math.min(canvas.clientWidth / wide, canvas.clientHeight / high);
  return {
    left: canvas.clientWidth / 2 + scale * (camera.x - wide / 2),
    top: canvas.clientHeight / 2 + scale * (camera.y - high / 2),
    dx: scale * view.spacing[plane.right],
    dy: scale * view.spacing[plane.down],
    scale,
  };
}

/**
 * Return the position of a voxel's centre, relative to the middle of the picture.
 * @param {View} view
 * @param {Plane} plane
 * @param {number[]} voxel
 * @returns {Point}
 */
function pointOf(view, plane, voxel) {
  const along = (/** @type {number} */ axis) => (flipped(view, axis, voxel[axis]) + 0.5 - view.size[axis] / 2) * view.spacing[axis];
  return { x: along(plane.right), y: along(plane.down) };
}

/**
 * Return the camera after zooming about a fixed point.
 * @param {Camera} camera
 * @param {number} factor
 * @param {Point} fixed Relative to the middle of the canvas.
 * @returns {Camera}
 */
function zoomed(camera, factor, fixed) {
  const zoom = clamp(camera.zoom * factor, MIN_ZOOM, MAX_ZOOM);
  const shift = camera.zoom / zoom - 1;
  return { zoom, x: camera.x + shift * fixed.x, y: camera.y + shift * fixed.y };
}
