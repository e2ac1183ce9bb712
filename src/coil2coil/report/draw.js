// Drawing one plane of a stack, and a voxel's curve.

/** @typedef {{across: number, down: number, right: number, letters: string}} Plane Stored axes, and the four sides. */
/** @typedef {{zoom: number, x: number, y: number}} Camera The middle of the picture is moved by x and y millimetres. */

const ACCENT = "#7cc0ff";

/** As a radiologist sees it. @param {View} view @param {number} number @returns {Plane} */
function planeOf(view, number) {
  const [down, right] = view.order.filter((_, place) => place !== number);
  return { across: view.order[number], down, right, letters: ["APRL", "SIRL", "SIAP"][number] };
}

/** From a stored index to its place on the screen, or back. @param {View} view @param {number} axis @param {number} n */
function flipped(view, axis, n) {
  return view.flips[axis] ? view.size[axis] - 1 - n : n;
}

/** Where the plane lies in a canvas, in CSS pixels. @param {HTMLElement} canvas @param {View} view @param {Plane} plane @param {Camera} camera */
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

/** @param {HTMLCanvasElement} canvas */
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

/** @param {View} view @param {Plane} plane @param {number[]} through @param {(voxel: number[]) => number} value @param {number[]} window */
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
 * One picture, or two with the second to the right of the wipe.
 * @param {HTMLCanvasElement} canvas @param {View} view @param {Plane} plane @param {Camera} camera
 * @param {HTMLCanvasElement[]} pictures @param {number} wipe @param {number[] | null} marked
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

/** @param {HTMLCanvasElement} canvas @param {number[][]} curves Before and after. @param {number} current */
function drawCurves(canvas, curves, current) {
  const context = cleared(canvas);
  const values = curves.flat().filter(Number.isFinite);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const x = (/** @type {number} */ n) => 6 + (n * (canvas.clientWidth - 12)) / (curves[0].length - 1);
  const y = (/** @type {number} */ value) => 6 + ((high - value) * (canvas.clientHeight - 12)) / (high - low || 1);
  context.fillStyle = "#444";
  context.fillRect(x(current) - 1, 0, 2, canvas.clientHeight);
  curves.forEach((curve, number) => {
    context.beginPath();
    context.strokeStyle = number ? ACCENT : "#888";
    for (const [n, value] of curve.entries()) context.lineTo(x(n), y(value));
    context.stroke();
  });
  context.fillStyle = "#e6e8eb";
  if (values.length) for (const value of [low, high]) context.fillText(short(value), 2, y(value) + (value > low ? 8 : 0));
}

/** @param {number} value */
function short(value) {
  return Number.isNaN(value) ? "none" : String(Number(value.toPrecision(5)));
}
