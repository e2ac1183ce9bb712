// The menus, sliders and buttons, and the list of hotspots.

const HOTSPOT_ZOOM = 3; // the least zoom at which a hotspot is shown
const HOTSPOT_WIPE = 0.3; // the wipe moves aside, so that it does not cross the hotspot

/**
 * Show a stack from its middle voxel, and fit the controls to it.
 * @param {View} view
 */
function openView(view) {
  const planes = view.is3d ? [0, 1, 2] : [view.plane];
  const names = view.oriented ? ["Axial", "Coronal", "Sagittal"] : ["Plane 1", "Plane 2", "Plane 3"];
  Object.assign(state, { view, plane: view.plane, volume: 0, voxel: view.size.map((n) => n >> 1), hovered: null });
  element("plane").replaceChildren(...planes.map((n) => new Option(names[n], String(n))));
  element("volume-label").hidden = view.volumes.length < 2;
  element("message").textContent = [
    !view.oriented && "Orientation unknown: left and right may be swapped.",
    view.volumes.length < view.count && `${view.volumes.length} of ${view.count} volumes are shown.`,
  ].filter(Boolean).join(" ");
  offerPlotAxes(view);
  listPlaces(view);
  reset();
  show();
}

/**
 * List the residual's hotspots as buttons that jump to them. Each is named by its slice in the current plane.
 * @param {View} view
 */
function listPlaces(view) {
  element("look").hidden = !view.places.length;
  element("places").replaceChildren(...view.places.map((place) => {
    const button = document.createElement("button");
    const slice = place.voxel[currentPlane(view).across] + 1;
    const volume = view.count > 1 ? `, vol. ${view.volumes[place.volume].index + 1}` : "";
    button.textContent = `${Math.abs(place.score).toFixed(1)} ${place.score > 0 ? "bright" : "dark"}, slice ${slice}${volume}`;
    button.onclick = () => {
      Object.assign(state, { voxel: [...place.voxel], hovered: null, volume: place.volume, isChosen: true, wipe: HOTSPOT_WIPE });
      centreOnVoxel(view, Math.max(HOTSPOT_ZOOM, state.camera.zoom));
      canvasOf("main").focus();
      show();
    };
    const item = document.createElement("li");
    item.append(button);
    return item;
  }));
}

/**
 * Set the menus and sliders to the current state.
 * @param {View} view
 */
function updateControls(view) {
  const { across } = currentPlane(view);
  element("mode").value = state.mode;
  element("plane").value = String(state.plane);
  element("pause").hidden = state.mode !== "flicker";
  element("pause").textContent = state.flickerTimer ? "Pause" : "Play";
  Object.assign(element("slice"), { max: view.size[across] - 1 }, { value: state.voxel[across] });
  Object.assign(element("volume"), { max: view.volumes.length - 1 }, { value: state.volume });
  element("strength").value = String(state.strength);
  element("strength-value").textContent = String(state.strength);
}

/**
 * Make a control change the state, and then redraw the page.
 * @param {string} id
 * @param {"input" | "click"} type
 * @param {(view: View, control: HTMLInputElement) => void} change
 */
function onControl(id, type, change) {
  element(id).addEventListener(type, () => {
    if (state.view) change(state.view, element(id));
    show();
  });
}

onControl("stack", "input", (_, menu) => openView(state.views[Number(menu.value)]));
onControl("mode", "input", (_, menu) => setMode(menu.value, menu.value === "flicker"));
onControl("pause", "click", () => setMode("flicker", !state.flickerTimer));
onControl("plane", "input", (view, menu) => {
  Object.assign(state, { plane: Number(menu.value), hovered: null });
  centreOnVoxel(view, state.camera.zoom);
  listPlaces(view);
});
onControl("tool", "input", (_, menu) => element("viewer").classList.toggle("has-tool", Boolean(menu.value)));
onControl("axis", "input", drawPlot);
onControl("zoom-in", "click", (view) => zoomAboutVoxel(view, ZOOM_STEP));
onControl("zoom-out", "click", (view) => zoomAboutVoxel(view, 1 / ZOOM_STEP));
onControl("reset", "click", reset);
onControl("slice", "input", (view, slider) => stepSlice(view, slider.valueAsNumber - state.voxel[currentPlane(view).across]));
onControl("volume", "input", (view, slider) => stepVolume(view, slider.valueAsNumber - state.volume));
onControl("strength", "input", (_, slider) => {
  // The written strength may lie between two steps, so the nearest step stands for it.
  const step = Number(slider.step);
  const isWritten = Math.round(slider.valueAsNumber / step) === Math.max(1, Math.round(WRITTEN_STRENGTH / step));
  state.strength = isWritten ? WRITTEN_STRENGTH : slider.valueAsNumber;
});
onControl("end-preview", "click", () => {
  state.strength = WRITTEN_STRENGTH;
});

// A slider that was dragged hands the keys back to the picture.
for (const id of ["slice", "volume", "strength"]) element(id).onpointerup = () => canvasOf("main").focus({ preventScroll: true });
addEventListener("resize", show);
matchMedia("print").onchange = () => state.view && drawPanels(state.view); // at once, since the browser does not wait
