// What the keys do. They work wherever the focus is, but a slider that the reader has tabbed to keeps ← and →.

const ZOOM_STEP = 1.25;
const PAN_PIXELS = 40;
const WIPE_STEP = 0.05; // of the canvas' width
const LEVEL_STEP = 0.05; // of the display window's width
const WIDTH_STEP = 1.1; // a factor

/** @type {Record<string, ((view: View) => void) | undefined>} */
const KEYS = {
  arrowdown: (view) => stepSlice(view, 1),
  arrowup: (view) => stepSlice(view, -1),
  arrowright: (view) => stepVolume(view, 1),
  arrowleft: (view) => stepVolume(view, -1),
  "shift+arrowdown": (view) => pan(0, PAN_PIXELS / mainScale(view)),
  "shift+arrowup": (view) => pan(0, -PAN_PIXELS / mainScale(view)),
  "shift+arrowright": (view) => pan(PAN_PIXELS / mainScale(view), 0),
  "shift+arrowleft": (view) => pan(-PAN_PIXELS / mainScale(view), 0),
  "+": (view) => zoomAboutVoxel(view, ZOOM_STEP),
  "=": (view) => zoomAboutVoxel(view, ZOOM_STEP),
  "-": (view) => zoomAboutVoxel(view, 1 / ZOOM_STEP),
  ",": () => moveWipe(state.wipe - WIPE_STEP),
  ".": () => moveWipe(state.wipe + WIPE_STEP),
  w: (view) => changeWindow(view, -LEVEL_STEP, 1),
  s: (view) => changeWindow(view, LEVEL_STEP, 1),
  a: (view) => changeWindow(view, 0, 1 / WIDTH_STEP),
  d: (view) => changeWindow(view, 0, WIDTH_STEP),
  f: () => {
    setMode("flicker", false);
    state.showsBefore = !state.showsBefore;
  },
  r: reset,
};

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const action = KEYS[event.shiftKey && key.startsWith("arrow") ? `shift+${key}` : key];
  const isForSlider = /^arrow(left|right)$/.test(key) && event.target instanceof HTMLInputElement;
  if (!state.view || !action || isForSlider || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(state.view);
  show();
});
