// Drawing the current slice in the four panels, and naming what each shows.

const ACCENT = "#7cc0ff";

/**
 * Draw the current slice in every panel, and set the panels' captions.
 * @param {View} view
 */
function drawPanels(view) {
  const volume = view.volumes[state.volume];
  const plane = currentPlane(view);
  const read = values(view, volume);
  const noiseMap = noiseMapOf(view, volume);
  const [before, after] = [read.before, read.after].map((value) => picture(view, plane, state.voxel, value, currentWindow(view)));
  const reach = volume.reach || 1; // a residual of nothing is still drawn mid-grey
  const isWipe = state.mode === "wipe";
  const isBeforeAlone = state.mode === "side" || (state.mode === "flicker" && state.showsBefore);

  element("panels").className = state.mode;
  element("second").hidden = state.mode !== "side";
  element("before-name").hidden = !isWipe && !isBeforeAlone;
  element("before-name").style.flexBasis = isWipe ? `${100 * state.wipe}%` : "100%";
  element("after-name").hidden = isBeforeAlone;
  for (const id of ["after-name", "second-name"]) {
    element(id).textContent = isPreview() ? `Preview at ${state.strength}` : "After";
    element(id).className = isPreview() ? "preview" : "after";
  }
  element("residual-name").textContent = `${isPreview() ? "Preview's residual" : "Residual"}, ±${rounded(reach, 3)}`;
  element("noise-name").textContent = noiseMap ? `Noise σ, 0 to ${rounded(noiseMap.window[1], 3)}` : "This model gives no noise map";

  /** @type {Record<string, HTMLCanvasElement[]>} */
  const pictures = {
    main: isWipe ? [before, after] : [isBeforeAlone ? before : after],
    second: [after],
    residual: [picture(view, plane, state.voxel, read.residual, [-reach, reach])],
    noise: noiseMap && read.noise ? [picture(view, plane, state.voxel, read.noise, noiseMap.window)] : [],
  };
  for (const id of PANELS) drawPlane(canvasOf(id), view, plane, state.camera, pictures[id], state.wipe, state.isChosen ? state.voxel : null);
}

/**
 * Clear a canvas to black at the screen's resolution, and return its context in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
function cleared(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(devicePixelRatio, devicePixelRatio);
  context.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  context.imageSmoothingEnabled = false; // smoothing would hide the noise
  context.font = "14px system-ui, sans-serif";
  context.strokeStyle = context.fillStyle = ACCENT;
  return context;
}

/**
 * Render the slice through a voxel in grey, with one pixel for each voxel.
 * @param {View} view
 * @param {Plane} plane
 * @param {number[]} through
 * @param {(voxel: number[]) => number} value
 * @param {number[]} window
 */
function picture(view, plane, through, value, [black, white]) {
  const image = new ImageData(view.size[plane.right], view.size[plane.down]);
  const voxel = [...through];
  for (let y = 0, n = 0; y < image.height; y++) {
    voxel[plane.down] = flipped(view, plane.down, y);
    for (let x = 0; x < image.width; x++, n += 4) {
      voxel[plane.right] = flipped(view, plane.right, x);
      image.data[n] = image.data[n + 1] = image.data[n + 2] = (255 * (value(voxel) - black)) / (white - black);
      image.data[n + 3] = 255;
    }
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/**
 * Draw one picture, or two with the second to the right of the wipe, with the marked voxel and the anatomical sides.
 * @param {HTMLCanvasElement} canvas
 * @param {View} view
 * @param {Plane} plane
 * @param {Camera} camera
 * @param {HTMLCanvasElement[]} pictures
 * @param {number} wipe
 * @param {number[] | null} marked
 */
function drawPlane(canvas, view, plane, camera, pictures, wipe, marked) {
  const context = cleared(canvas);
  const { left, top, dx, dy } = frame(canvas, view, plane, camera);
  const { clientWidth: width, clientHeight: height } = canvas;
  pictures.forEach((image, number) => {
    context.save();
    context.rect(number * wipe * width, 0, width, height);
    context.clip();
    context.drawImage(image, left, top, dx * image.width, dy * image.height);
    context.restore();
    context.beginPath();
  });
  if (pictures.length > 1) {
    context.fillRect(wipe * width - 0.5, 0, 1, height);
    context.fillRect(wipe * width - 5, 0.85 * height, 10, 28);
  }
  if (marked) {
    const [x, y] = [plane.right, plane.down].map((axis) => flipped(view, axis, marked[axis]) + 0.5);
    context.arc(left + x * dx, top + y * dy, Math.max(9, 5 * dx), 0, 2 * Math.PI); // a ring covers nothing
    context.stroke();
  }
  Object.assign(context, { textAlign: "center", textBaseline: "middle", fillStyle: "#ffd479", shadowColor: "#000", shadowBlur: 4 });
  const sides = [[width / 2 + 12, 12], [width / 2 + 12, height - 12], [10, height / 2], [width - 10, height / 2]];
  if (view.oriented) for (const [n, [x, y]] of sides.entries()) context.fillText(plane.letters[n], x, y);
}
