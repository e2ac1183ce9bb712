// Plotting one voxel's values over the volumes of its series.

/** @type {Record<string, {title: string, of: (volume: Volume) => number | null}>} */
const PLOT_AXES = {
  echoTime: { title: "Echo time (ms)", of: (volume) => volume.echoTime },
  bValue: { title: "b-value (s/mm²)", of: (volume) => volume.bValue },
  volume: { title: "Volume", of: (volume) => volume.index + 1 },
};
const PLOT = { left: 46, right: 228, top: 8, bottom: 112 }; // within the viewBox in page.html
const MAX_DOTS = 40; // more would hide the line through them
const MAX_TICK_STEPS = 5;
const MAX_TICK_CHARACTERS = 6;

/**
 * Offer each quantity that varies as the plot's axis, and choose the first that tells all the volumes apart.
 * @param {View} view
 */
function offerPlotAxes(view) {
  const axes = Object.entries(PLOT_AXES)
    .map(([name, { title, of }]) => ({ option: new Option(title, name), distinct: new Set(view.volumes.map(of)) }))
    .filter(({ distinct }) => distinct.size > 1 && !distinct.has(null));
  element("axis").replaceChildren(...axes.map(({ option }) => option));
  element("axis").value = axes.find(({ distinct }) => distinct.size === view.volumes.length)?.option.value ?? "";
  element("axis").hidden = axes.length < 2;
  element("curve").hidden = view.volumes.length < 2;
  element("plot").replaceChildren();
}

/**
 * Plot the chosen voxel over the volumes, before and after denoising.
 * @param {View} view
 */
function drawPlot(view) {
  const axis = PLOT_AXES[element("axis").value];
  const points = view.volumes.map((volume) => {
    const read = values(view, volume);
    return { x: axis.of(volume) ?? 0, before: read.before(state.voxel), after: read.after(state.voxel) };
  });
  const x = linearScale(points.map((point) => point.x), PLOT.left, PLOT.right, axis === PLOT_AXES.volume ? 1 : 0);
  const y = linearScale(points.flatMap((point) => [point.before, point.after]), PLOT.bottom, PLOT.top, 0);
  const current = x.place(points[state.volume].x);
  const shapes = [
    shape("path", { class: "current", d: `M${current} ${PLOT.top}V${PLOT.bottom}` }),
    shape("path", { class: "frame", d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}` }),
    ...x.ticks.map((tick) => shape("text", { class: "x", x: x.place(tick), y: PLOT.bottom + 14 }, tickLabel(tick, x.ticks))),
    ...y.ticks.map((tick) => shape("text", { class: "y", x: PLOT.left - 4, y: y.place(tick) + 4 }, tickLabel(tick, y.ticks))),
    shape("text", { class: "title", x: (PLOT.left + PLOT.right) / 2, y: PLOT.bottom + 29 }, axis.title),
  ];
  const isCurve = new Set(points.map((point) => point.x)).size === points.length; // a shell's directions share one b-value
  for (const side of /** @type {const} */ (["before", "after"])) {
    const known = points.filter((point) => Number.isFinite(point[side])).sort((one, other) => one.x - other.x);
    const places = known.map((point) => [x.place(point.x), y.place(point[side])]);
    if (isCurve) shapes.push(shape("polyline", { class: side, points: places.join(" ") }));
    if (!isCurve || points.length <= MAX_DOTS) shapes.push(...places.map(([cx, cy]) => shape("circle", { class: side, cx, cy, r: 1.8 })));
  }
  element("plot").replaceChildren(...shapes);
  element("plotted").textContent = `Voxel [${state.voxel.join(", ")}]`;
  Object.assign(element("plotted-after"), isPreview() ? { textContent: "preview", className: "preview" } : { textContent: "after", className: "after" });
  element("plot").classList.toggle("previewing", isPreview());
}

/**
 * Map the range of the finite values linearly from `start` to `end`, with ticks at multiples of 1, 2 or 5.
 * @param {number[]} numbers
 * @param {number} start
 * @param {number} end
 * @param {number} leastStep
 */
function linearScale(numbers, start, end, leastStep) {
  const finite = numbers.filter(Number.isFinite).sort((one, other) => one - other);
  const low = finite[0] ?? 0;
  const high = finite.at(-1) ?? 0;
  if (low === high) return { place: () => (start + end) / 2, ticks: finite.slice(0, 1) };
  const rough = Math.max((high - low) / MAX_TICK_STEPS, leastStep);
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * ([1, 2, 5].find((multiple) => multiple * decade >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return {
    place: (/** @type {number} */ value) => start + ((end - start) * (value - low)) / (high - low),
    ticks: Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step),
  };
}

/**
 * Write a tick's value. All the ticks of an axis get an exponent if any would be too long without one.
 * @param {number} value
 * @param {number[]} ticks
 */
function tickLabel(value, ticks) {
  const plain = rounded(value, DIGITS);
  const isLong = ticks.some((tick) => rounded(tick, DIGITS).length > MAX_TICK_CHARACTERS);
  return isLong ? Number(plain).toExponential().replace("e+", "e") : plain;
}

/**
 * Make an element of the plot's SVG.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 */
function shape(name, attributes, text = "") {
  const made = document.createElementNS(element("plot").namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, String(value));
  made.textContent = text;
  return made;
}
