// What the viewer shows, and the changes that the pointer, the keys and the controls make to it.

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const canvasOf = (id) => /** @type {HTMLCanvasElement} */ (element(id).querySelector("canvas"));

const PANELS = ["main", "second", "residual", "noise"];
const WRITTEN_STRENGTH = Number(document.body.dataset.strength);
const state = {
  views: /** @type {View[]} */ ([]),
  view: /** @type {View | null} */ (null),
  plane: 0,
  volume: 0,
  voxel: [0, 0, 0], // the slice goes through it
  isChosen: false, // whether the reader chose that voxel, which then has a ring
  hovered: /** @type {number[] | null} */ (null),
  window: /** @type {number[] | null} */ (null), // until the reader sets one, each volume has its own
  camera: { zoom: 1, x: 0, y: 0 },
  mode: "wipe",
  wipe: 0.5,
  showsBefore: false, // while flickering
  flickerTimer: 0,
  strength: WRITTEN_STRENGTH,
  turn: 0, // counts changes, so that a slow load cannot overtake a later one
};

const FLICKER_MS = 600; // slow enough to see each picture, and far below the three flashes a second that can cause seizures

/** @param {View} view */
const currentPlane = (view) => planeOf(view, state.plane);
/** @param {View} view */
const currentWindow = (view) => state.window ?? view.volumes[state.volume].window;
/** @param {View} view */
const mainScale = (view) => frame(canvasOf("main"), view, currentPlane(view), state.camera).scale;
const isPreview = () => state.strength !== WRITTEN_STRENGTH;

/**
 * Return functions that give a volume's values at a voxel. A preview scales the written residual, which is linear in
 * the strength.
 * @param {View} view
 * @param {Volume} volume
 */
function values(view, volume) {
  const [before, written] = [volume.before, volume.after].map((packed) => reader(packed, view.size));
  const share = isPreview() ? state.strength / WRITTEN_STRENGTH : 1;
  const residual = (/** @type {number[]} */ voxel) => share * (before(voxel) - written(voxel));
  const previewed = (/** @type {number[]} */ voxel) => before(voxel) - (residual(voxel) || 0);
  const noiseMap = noiseMapOf(view, volume);
  return { before, after: isPreview() ? previewed : written, residual, noise: noiseMap && reader(noiseMap, view.size) };
}

/** Bring the page up to date with the state. */
async function show() {
  const { view } = state;
  if (!view) return;
  const turn = ++state.turn;
  const isCurrent = () => turn === state.turn && view === state.view;
  const volume = view.volumes[state.volume];
  const noiseMap = noiseMapOf(view, volume);
  element("viewer").ariaBusy = "true";
  await Promise.all([volume.before, volume.after, ...(noiseMap ? [noiseMap] : [])].map(unpack));
  if (!isCurrent()) return;
  updateControls(view);
  describe(view);
  drawPanels(view);
  if (view.volumes.length > 1) {
    await Promise.all(view.volumes.flatMap((one) => [unpack(one.before), unpack(one.after)]));
    if (!isCurrent()) return;
    drawPlot(view);
  }
  element("viewer").ariaBusy = "false";
}

/** Undo the reader's window, zoom, wipe and preview. */
function reset() {
  Object.assign(state, { window: null, camera: { zoom: 1, x: 0, y: 0 }, wipe: 0.5, isChosen: false, strength: WRITTEN_STRENGTH });
}

/** @param {View} view @param {number} by */
function stepSlice(view, by) {
  const { across } = currentPlane(view);
  state.voxel[across] = clamp(state.voxel[across] + by, 0, view.size[across] - 1);
  if (state.hovered) state.hovered[across] = state.voxel[across];
}

/** @param {View} view @param {number} by */
function stepVolume(view, by) {
  state.volume = clamp(state.volume + by, 0, view.volumes.length - 1);
}

/**
 * Move the display window's level, and scale its width.
 * @param {View} view
 * @param {number} level The shift, in widths of the window.
 * @param {number} factor For the width.
 */
function changeWindow(view, level, factor) {
  const [black, white] = currentWindow(view);
  const middle = (black + white) / 2 + level * (white - black);
  const half = (factor * (white - black)) / 2;
  state.window = [middle - half, middle + half];
}

/**
 * Move the picture.
 * @param {number} right
 * @param {number} down Both in millimetres.
 */
function pan(right, down) {
  state.camera = { ...state.camera, x: state.camera.x + right, y: state.camera.y + down };
}

/**
 * Zoom about the chosen voxel if it is in sight, or else about the one under the pointer, or else about the middle.
 * @param {View} view
 * @param {number} factor
 */
function zoomAboutVoxel(view, factor) {
  const { clientWidth, clientHeight } = canvasOf("main");
  const scale = mainScale(view);
  const inSight = [state.isChosen && state.voxel, state.hovered]
    .flatMap((voxel) => (voxel ? [pointOf(view, currentPlane(view), voxel)] : []))
    .map(({ x, y }) => ({ x: x + state.camera.x, y: y + state.camera.y }))
    .find(({ x, y }) => Math.abs(x) * scale <= clientWidth / 2 && Math.abs(y) * scale <= clientHeight / 2);
  state.camera = zoomed(state.camera, factor, inSight ?? { x: 0, y: 0 });
}

/**
 * Set the zoom and, if the picture is then magnified, bring the chosen voxel to the middle.
 * @param {View} view
 * @param {number} zoom
 */
function centreOnVoxel(view, zoom) {
  const { x, y } = pointOf(view, currentPlane(view), state.voxel);
  state.camera = zoom > 1 ? { zoom, x: -x, y: -y } : { zoom, x: 0, y: 0 };
}

/**
 * Choose how before and after are compared: by a wipe, side by side, or by flickering.
 * @param {string} mode
 * @param {boolean} flickersByItself
 */
function setMode(mode, flickersByItself) {
  clearInterval(state.flickerTimer);
  const flicker = () => {
    state.showsBefore = !state.showsBefore;
    if (state.view && element("viewer").ariaBusy !== "true") drawPanels(state.view);
  };
  state.mode = mode;
  state.flickerTimer = flickersByItself ? setInterval(flicker, FLICKER_MS) : 0;
}

/** @param {number} share Of the canvas' width. */
function moveWipe(share) {
  setMode("wipe", false);
  state.wipe = clamp(share, 0, 1);
}
