// The readout: the text that gives the current position, and the values there.

const DIGITS = 5;
const NOISE_DIGITS = 3;

/**
 * Write out the current position, and the values at the hovered or chosen voxel.
 * @param {View} view
 */
function describe(view) {
  const volume = view.volumes[state.volume];
  const voxel = state.hovered ?? state.voxel;
  const { across } = currentPlane(view);
  const instance = volume.instances[voxel[2]];
  const [black, white] = currentWindow(view);
  fill("position", [
    `Slice ${voxel[across] + 1} of ${view.size[across]}`,
    instance !== undefined && `instance ${instance}`,
    view.count > 1 && `volume ${volume.index + 1} of ${view.count}`,
    volume.echoTime !== null && `TE ${rounded(volume.echoTime, DIGITS)} ms`,
    volume.bValue !== null && `b ${rounded(volume.bValue, DIGITS)} s/mm²`,
    `window ${rounded(black, 3)} to ${rounded(white, 3)}`,
  ]);
  const read = values(view, volume);
  const [before, after] = [read.before(voxel), read.after(voxel)];
  fill("values", [
    `Voxel [${voxel.join(", ")}]`,
    `before ${rounded(before, DIGITS)}`,
    `${isPreview() ? "preview" : "after"} ${rounded(after, DIGITS)}`,
    `residual ${roundedLike(read.residual(voxel), Math.max(Math.abs(before), Math.abs(after)))}`,
    read.noise && `noise ${rounded(read.noise(voxel), NOISE_DIGITS)}`,
  ]);
  element("preview").hidden = !isPreview();
  element("previewed").textContent = String(state.strength);
}

/**
 * Round a difference to the decimal places of the values that it was taken from.
 * @param {number} difference
 * @param {number} value
 */
function roundedLike(difference, value) {
  const unit = 10 ** (Math.floor(Math.log10(value)) + 1 - DIGITS);
  return rounded(unit ? Math.round(difference / unit) * unit : difference, DIGITS + 1);
}

/**
 * Fill an element with parts of text, between which the line may break. Parts that are false or null are left out.
 * @param {string} id
 * @param {(string | false | null)[]} parts
 */
function fill(id, parts) {
  const spans = parts.filter(Boolean).map((textContent) => Object.assign(document.createElement("span"), { textContent }));
  element(id).replaceChildren(...spans.flatMap((span, n) => (n ? [" · ", span] : [span])));
}
