// Where a stack's voxels lie on the screen.

/** @typedef {{across: number, down: number, right: number, letters: string}} Plane Stored axes, and the four sides. */
/** @typedef {{x: number, y: number}} Point Millimetres to the right and down. */
/** @typedef {Point & {zoom: number}} Camera The point is where the picture's middle lies, from the canvas' middle. */

const LEAST_ZOOM = 0.5;
const MOST_ZOOM = 64;

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** As a radiologist sees it. @param {View} view @param {number} number @returns {Plane} */
function planeOf(view, number) {
  const [down, right] = view.order.filter((_, place) => place !== number);
  return { across: view.order[number], down, right, letters: ["APRL", "SIRL", "SIAP"][number] };
}

/** From a stored index to its place on the screen, or back. @param {View} view @param {number} axis @param {number} n */
function flipped(view, axis, n) {
  return view.flips[axis] ? view.size[axis] - 1 - n : n;
}

/**
 * Where the plane lies in a canvas, in CSS pixels. `scale` is their number per millimetre.
 * @param {HTMLElement} canvas @param {View} view @param {Plane} plane @param {Camera} camera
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

/** A voxel's centre, from the picture's middle. @param {View} view @param {Plane} plane @param {number[]} voxel @returns {Point} */
function pointOf(view, plane, voxel) {
  const along = (/** @type {number} */ axis) => (flipped(view, axis, voxel[axis]) + 0.5 - view.size[axis] / 2) * view.spacing[axis];
  return { x: along(plane.right), y: along(plane.down) };
}

/** @param {Camera} camera @param {number} factor @param {Point} fixed It stays where it is, from the canvas' middle. @returns {Camera} */
function zoomed(camera, factor, fixed) {
  const zoom = clamp(camera.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
  const shift = camera.zoom / zoom - 1;
  return { zoom, x: camera.x + shift * fixed.x, y: camera.y + shift * fixed.y };
}
