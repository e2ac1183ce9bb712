// The viewer's state, and what the pointer and the keys do to it.

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const canvasOf = (id) => /** @type {HTMLCanvasElement} */ (element(id).querySelector("canvas"));
/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

const PANELS = ["main", "second", "residual", "noise"];
const RUN_STRENGTH = Number(document.body.dataset.strength);
const state = {
  views: /** @type {View[]} */ ([]),
  view: /** @type {View | null} */ (null),
  voxel: [0, 0, 0],
  hovered: /** @type {number[] | null} */ (null),
  isMarked: false,
  volume: 0,
  window: /** @type {number[] | null} */ (null), // until it is dragged, each volume has its own
  camera: { zoom: 1, x: 0, y: 0 },
  wipe: 0.5,
  showsBefore: false,
  turn: 0, // counts changes, so that a slow load cannot overtake a later one
};

/** @param {View} view */
const currentPlane = (view) => planeOf(view, Number(element("plane").value));

/** The values of one volume at the strength that is previewed. @param {View} view @param {Volume} volume */
function values(view, volume) {
  const [before, written] = [volume.before, volume.after].map((packed) => reader(packed, view.size));
  const share = RUN_STRENGTH ? element("strength").valueAsNumber / RUN_STRENGTH : 0;
  const residual = (/** @type {number[]} */ voxel) => share * (before(voxel) - written(voxel));
  const after = (/** @type {number[]} */ voxel) => before(voxel) - residual(voxel);
  return { before, after, residual, noise: view.noise ? reader(view.noise, view.size) : () => Number.NaN };
}

async function show() {
  const { view } = state;
  if (!view) return;
  const [turn, volume] = [++state.turn, view.volumes[state.volume]];
  element("viewer").ariaBusy = "true";
  await Promise.all([volume.before, volume.after, ...(view.noise ? [view.noise] : [])].map(unpack));
  if (turn !== state.turn) return;
  drawPanels(view, volume);
  describe();
  if (view.volumes.length > 1) {
    await Promise.all(view.volumes.flatMap((one) => [unpack(one.before), unpack(one.after)]));
    const all = view.volumes.map((one) => values(view, one));
    drawCurves(canvasOf("curve"), [all.map((one) => one.before(state.voxel)), all.map((one) => one.after(state.voxel))], state.volume);
  }
  if (turn === state.turn) element("viewer").ariaBusy = "false";
}

/** @param {View} view @param {Volume} volume */
function drawPanels(view, volume) {
  const [plane, mode, read] = [currentPlane(view), element("mode").value, values(view, volume)];
  const grey = state.window ?? volume.window;
  const noiseTop = view.noise ? view.noise.low + view.noise.step * NOT_FINITE : 1;
  const [before, after] = [read.before, read.after].map((value) => picture(view, plane, state.voxel, value, grey));
  const range = `${short(grey[0])} to ${short(grey[1])}`;
  const alone = mode === "side" || state.showsBefore;
  /** @type {[string, HTMLCanvasElement[]][]} */
  const panels = [
    mode === "wipe" ? [`Before | after, ${range}`, [before, after]] : [`${alone ? "Before" : "After"}, ${range}`, [alone ? before : after]],
    ["After", [after]],
    [`Residual, ±${short(volume.reach)}`, [picture(view, plane, state.voxel, read.residual, [-volume.reach, volume.reach])]],
    [view.noise ? `Noise, 0 to ${short(noiseTop)}` : "This model gives no noise map", [picture(view, plane, state.voxel, read.noise, [0, noiseTop])]],
  ];
  element("panels").className = mode;
  element("second").hidden = mode !== "side";
  for (const [number, [caption]] of panels.entries()) element(PANELS[number]).children[0].textContent = caption;
  for (const [number, [, pictures]] of panels.entries()) {
    drawPlane(canvasOf(PANELS[number]), view, plane, state.camera, pictures, state.wipe, state.isMarked ? state.voxel : null);
  }
  Object.assign(element("slice"), { max: view.size[plane.across] - 1 }, { value: state.voxel[plane.across] });
  element("volume").valueAsNumber = state.volume;
  element("option").textContent = `--strength ${element("strength").value}`;
}

function describe() {
  const { view } = state;
  if (!view) return;
  const [volume, voxel, { across }] = [view.volumes[state.volume], state.hovered ?? state.voxel, currentPlane(view)];
  const instance = volume.instances[voxel[2]];
  element("readout").textContent = [
    `Slice ${voxel[across] + 1} of ${view.size[across]}${instance === undefined ? "" : ` (instance ${instance})`}`,
    view.count > 1 && `volume ${volume.index + 1} of ${view.count}${volume.about && ` (${volume.about})`}`,
    `voxel [${voxel.join(", ")}]`,
    ...Object.entries(values(view, volume)).map(([name, value]) => `${name} ${short(value(voxel))}`),
  ].filter(Boolean).join(" · ");
}

/** @param {View} view */
function openView(view) {
  const planes = view.is3d ? [0, 1, 2] : [view.plane];
  const names = view.oriented ? ["Axial", "Coronal", "Sagittal"] : ["Plane 1", "Plane 2", "Plane 3"];
  element("plane").replaceChildren(...planes.map((n) => new Option(names[n], String(n), false, n === view.plane)));
  element("volume").max = String(view.volumes.length - 1);
  for (const one of [element("curve"), element("volume").parentElement]) if (one) one.hidden = view.volumes.length < 2;
  Object.assign(state, { view, volume: 0, voxel: view.size.map((n) => n >> 1), hovered: null, isMarked: false });
  element("places").replaceChildren(...view.places.map((place) => {
    const [item, button] = [document.createElement("li"), document.createElement("button")];
    const volume = view.count > 1 ? `, v. ${view.volumes[place.volume].index + 1}` : "";
    const slice = place.voxel[view.order[view.plane]] + 1;
    button.textContent = `${Math.abs(place.score).toFixed(1)} ${place.score > 0 ? "bright" : "dark"}, slice ${slice}${volume}`;
    button.onclick = () => goTo(view, place.voxel, place.volume);
    item.append(button);
    return item;
  }));
  element("message").textContent = [
    !view.oriented && "Orientation unknown: left and right may be swapped.",
    view.volumes.length < view.count && `${view.volumes.length} of ${view.count} volumes are shown.`,
  ].filter(Boolean).join(" ");
  reset();
}

/** @param {View} view @param {number[]} voxel @param {number} volume */
function goTo(view, voxel, volume) {
  const plane = currentPlane(view);
  const [x, y] = [plane.right, plane.down].map((axis) => (view.size[axis] / 2 - flipped(view, axis, voxel[axis]) - 0.5) * view.spacing[axis]);
  const camera = { zoom: Math.max(3, state.camera.zoom), x, y };
  Object.assign(state, { voxel: [...voxel], hovered: null, volume, isMarked: true, wipe: 0.3, camera });
  canvasOf("main").focus();
  show();
}

function reset() {
  Object.assign(state, { window: null, camera: { zoom: 1, x: 0, y: 0 }, wipe: 0.5, isMarked: false });
  element("strength").value = String(RUN_STRENGTH);
  show();
}

/** @param {View} view @param {number} by */
function stepSlice(view, by) {
  const { across } = currentPlane(view);
  state.voxel[across] = clamp(state.voxel[across] + by, 0, view.size[across] - 1);
  if (state.hovered) state.hovered[across] = state.voxel[across];
}

/** @param {number} factor */
function zoom(factor) {
  state.camera.zoom = clamp(state.camera.zoom * factor, 0.5, 64);
}

/** @param {HTMLCanvasElement} canvas @param {View} view @param {MouseEvent} event */
function voxelAt(canvas, view, event) {
  const [plane, box, voxel] = [currentPlane(view), canvas.getBoundingClientRect(), [...state.voxel]];
  const { left, top, dx, dy } = frame(canvas, view, plane, state.camera);
  voxel[plane.right] = flipped(view, plane.right, Math.floor((event.clientX - box.left - left) / dx));
  voxel[plane.down] = flipped(view, plane.down, Math.floor((event.clientY - box.top - top) / dy));
  return voxel.every((n, axis) => n >= 0 && n < view.size[axis]) ? voxel : null;
}

/** @param {HTMLCanvasElement} canvas */
function listen(canvas) {
  /** @type {Map<number, PointerEvent>} */
  const pointers = new Map();
  let [drag, travelled] = ["", 0];
  const share = (/** @type {MouseEvent} */ event) => (event.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth;
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerdown = (event) => {
    pointers.set(event.pointerId, event);
    canvas.setPointerCapture(event.pointerId);
    const isWipe = canvas === canvasOf("main") && element("mode").value === "wipe" && Math.abs(share(event) - state.wipe) * canvas.clientWidth < 16;
    [drag, travelled] = [event.shiftKey || event.button ? "pan" : isWipe ? "wipe" : element("tool").value, 0];
  };
  canvas.onpointermove = (event) => {
    const [{ view }, last] = [state, pointers.get(event.pointerId)];
    if (!view) return;
    state.hovered = voxelAt(canvas, view, event);
    if (!last) return describe();
    pointers.set(event.pointerId, event);
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    travelled += Math.hypot(dx, dy);
    const other = [...pointers.values()].find((one) => one !== event);
    if (other) {
      const gap = (/** @type {MouseEvent} */ one) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY) || 1;
      zoom(gap(event) / gap(last));
      drag = "pan";
    }
    if (drag === "wipe") state.wipe = clamp(share(event), 0, 1);
    else if (drag === "pan") {
      const scale = frame(canvas, view, currentPlane(view), state.camera).scale * pointers.size;
      Object.assign(state.camera, { x: state.camera.x + dx / scale, y: state.camera.y + dy / scale });
    } else if (travelled > 4) {
      const [black, white] = state.window ?? view.volumes[state.volume].window;
      const [level, half] = [(black + white) / 2 + ((white - black) * dy) / 400, ((white - black) / 2) * Math.exp(dx / 250)];
      state.window = [level - half, level + half];
    }
    show();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const voxel = pointers.delete(event.pointerId) && travelled <= 4 && state.view && voxelAt(canvas, state.view, event);
    if (voxel) Object.assign(state, { voxel, isMarked: true });
    show();
  };
  canvas.onpointerleave = () => {
    state.hovered = null;
    describe();
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (event.ctrlKey) zoom(Math.exp(-clamp(event.deltaY, -50, 50) / 200));
    else if (state.view) stepSlice(state.view, Math.sign(event.deltaY));
    show();
  }, { passive: false });
}

document.addEventListener("keydown", (event) => {
  const { view } = state;
  const isInControl = event.key.startsWith("Arrow") && /** @type {Element} */ (event.target).matches("input, select");
  if (!view || isInControl || event.ctrlKey || event.metaKey || event.altKey) return;
  const stepVolume = (/** @type {number} */ by) => { state.volume = clamp(state.volume + by, 0, view.volumes.length - 1); };
  /** @type {Record<string, (() => void) | undefined>} */
  const actions = {
    arrowup: () => stepSlice(view, 1),
    arrowdown: () => stepSlice(view, -1),
    arrowright: () => stepVolume(1),
    arrowleft: () => stepVolume(-1),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    r: reset,
    f: () => {
      element("mode").value = "flicker";
      state.showsBefore = !state.showsBefore;
    },
  };
  const action = actions[event.key.toLowerCase()];
  if (!action) return;
  event.preventDefault();
  action();
  show();
});

for (const id of PANELS) listen(canvasOf(id));
for (const id of ["mode", "plane", "strength"]) element(id).oninput = show;
element("reset").onclick = reset;
element("stack").oninput = () => openView(state.views[Number(element("stack").value)]);
element("slice").oninput = () => {
  if (state.view) stepSlice(state.view, element("slice").valueAsNumber - state.voxel[currentPlane(state.view).across]);
  show();
};
element("volume").oninput = () => {
  state.volume = element("volume").valueAsNumber;
  show();
};
addEventListener("resize", show);
