// What a mouse, a trackpad and fingers do on a picture.

/** @typedef {{clientX: number, clientY: number}} ScreenPoint */

const CLICK_PIXELS = 4; // a pointer that travels less has clicked, and not dragged
const WIPE_PIXELS = 20; // this near to the wipe, a drag takes hold of it
const DRAG_PIXELS_PER_SLICE = 12;
const WHEEL_PIXELS_PER_SLICE = 40;
const WHEEL_PAUSE_MS = 300;
const DRAG_PIXELS_PER_WINDOW = 400; // a vertical drag this long moves the level by the window's width
const DRAG_PIXELS_PER_WIDENING = 250; // a horizontal drag this long widens the window by a factor of e
const WHEEL_PIXELS_PER_ZOOM = 200; // scrolling this far zooms by a factor of e
const MAX_ZOOM_PIXELS = 50; // one event counts for at most this much

/**
 * Return the voxel of the current slice under a point of the screen, or null outside the image.
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @param {ScreenPoint} point
 */
function voxelAt(canvas, view, point) {
  const plane = currentPlane(view);
  const box = canvas.getBoundingClientRect();
  const { left, top, dx, dy } = frame(canvas, view, plane, state.camera);
  const voxel = [...state.voxel];
  voxel[plane.right] = flipped(view, plane.right, Math.floor((point.clientX - box.left - left) / dx));
  voxel[plane.down] = flipped(view, plane.down, Math.floor((point.clientY - box.top - top) / dy));
  return voxel.every((n, axis) => n >= 0 && n < view.size[axis]) ? voxel : null;
}

/**
 * Zoom so that what lies under the pointer stays in place.
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @param {ScreenPoint} point
 * @param {number} factor
 */
function zoomAboutPointer(canvas, view, point, factor) {
  const box = canvas.getBoundingClientRect();
  const { scale } = frame(canvas, view, currentPlane(view), state.camera);
  const x = (point.clientX - box.left - canvas.clientWidth / 2) / scale;
  const y = (point.clientY - box.top - canvas.clientHeight / 2) / scale;
  state.camera = zoomed(state.camera, factor, { x, y });
}

/** @param {HTMLCanvasElement} canvas @param {ScreenPoint} point */
const shareOfWidth = (canvas, point) => (point.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth;

/**
 * Decide what a drag does. Unless the reader has chosen a tool, a finger scrolls the page and a mouse sets the window.
 * @param {HTMLCanvasElement} canvas
 * @param {PointerEvent} event
 */
function toolFor(canvas, event) {
  const hasWipe = canvas === canvasOf("main") && state.mode === "wipe";
  if (event.shiftKey || event.button) return "pan";
  if (hasWipe && Math.abs(shareOfWidth(canvas, event) - state.wipe) * canvas.clientWidth < WIPE_PIXELS) return "wipe";
  return element("tool").value || (event.pointerType === "touch" ? "scroll" : "window");
}

/**
 * Handle clicks, drags, pinches and hovering on a canvas.
 * @param {HTMLCanvasElement} canvas
 */
function listenToPointers(canvas) {
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  let drag = { tool: "", startY: 0, travelled: 0, slices: 0 };

  /**
   * Apply the drag's tool to one movement of a pointer.
   * @param {View} view
   * @param {PointerEvent} last
   * @param {PointerEvent} event
   */
  function dragged(view, last, event) {
    const dx = event.clientX - last.clientX;
    const dy = event.clientY - last.clientY;
    const other = [...pointers.values()].find((one) => one.pointerId !== event.pointerId);
    drag.travelled += Math.hypot(dx, dy);
    if (other) {
      // A pinch zooms about the middle between the fingers, and the pan below follows that middle.
      const gap = (/** @type {ScreenPoint} */ one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      const middle = { clientX: (last.clientX + other.clientX) / 2, clientY: (last.clientY + other.clientY) / 2 };
      zoomAboutPointer(canvas, view, middle, gap(event) / gap(last));
    }
    if (drag.tool === "pan") {
      const scale = frame(canvas, view, currentPlane(view), state.camera).scale * pointers.size;
      pan(dx / scale, dy / scale);
    }
    if (drag.travelled <= CLICK_PIXELS) return;
    if (drag.tool === "wipe") moveWipe(shareOfWidth(canvas, event));
    if (drag.tool === "window") changeWindow(view, dy / DRAG_PIXELS_PER_WINDOW, Math.exp(dx / DRAG_PIXELS_PER_WIDENING));
    if (drag.tool === "slice") {
      const slices = Math.trunc((event.clientY - drag.startY) / DRAG_PIXELS_PER_SLICE);
      stepSlice(view, slices - drag.slices);
      drag.slices = slices;
    }
  }

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    pointers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
    drag = { tool: toolFor(canvas, event), startY: event.clientY, travelled: 0, slices: 0 };
    if (pointers.size > 1) Object.assign(drag, { tool: "pan", travelled: Number.POSITIVE_INFINITY });
  };
  canvas.onpointermove = (event) => {
    const { view } = state;
    const last = pointers.get(event.pointerId);
    if (!view) return;
    if (last) {
      dragged(view, last, event);
      pointers.set(event.pointerId, event);
    }
    state.hovered = event.pointerType === "touch" ? null : voxelAt(canvas, view, event);
    if (last) show();
    else showHovered(view);
  };
  canvas.onpointerup = (event) => {
    const isClick = pointers.delete(event.pointerId) && drag.travelled <= CLICK_PIXELS;
    const voxel = isClick && state.view && voxelAt(canvas, state.view, event);
    if (voxel) Object.assign(state, { voxel, isChosen: true });
    show();
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId); // the page has begun to scroll
  canvas.onpointerleave = () => {
    state.hovered = null;
    if (state.view) showHovered(state.view);
  };
  canvas.addEventListener("touchmove", (event) => {
    if (event.cancelable && event.touches.length > 1) event.preventDefault(); // two fingers move the picture, not the page
  }, { passive: false });
}

/**
 * Update the readout for the voxel under the pointer, unless a volume is loading, after which `show` does so.
 * @param {View} view
 */
function showHovered(view) {
  if (element("viewer").ariaBusy !== "true") describe(view);
}

/**
 * A wheel sends one event for each notch and a trackpad dozens of small ones, which are added up. The first after a
 * pause always counts, since some mice send only a few pixels for a notch.
 * @param {HTMLCanvasElement} canvas
 */
function listenToWheel(canvas) {
  let scrolled = 0;
  let lastTime = Number.NEGATIVE_INFINITY;
  canvas.addEventListener("wheel", (event) => {
    const { view } = state;
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_PIXELS_PER_SLICE);
    if (!view || Math.abs(event.deltaY) <= Math.abs(event.deltaX)) return;
    event.preventDefault();
    if (event.ctrlKey) zoomAboutPointer(canvas, view, event, Math.exp(-clamp(pixels, -MAX_ZOOM_PIXELS, MAX_ZOOM_PIXELS) / WHEEL_PIXELS_PER_ZOOM));
    else {
      scrolled = (scrolled * pixels > 0 ? scrolled : 0) + pixels;
      const isFirst = event.timeStamp - lastTime > WHEEL_PAUSE_MS;
      lastTime = event.timeStamp;
      if (!isFirst && Math.abs(scrolled) < WHEEL_PIXELS_PER_SLICE) return;
      stepSlice(view, Math.sign(pixels));
      scrolled = 0;
    }
    show();
  }, { passive: false });
}

for (const id of PANELS) {
  listenToPointers(canvasOf(id));
  listenToWheel(canvasOf(id));
}
