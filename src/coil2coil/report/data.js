// The data of a series, as views.py writes them, and their values.

/** @typedef {{low: number, step: number, data: string, codes?: Uint16Array, loading?: Promise<void>}} Packed */
/**
 * @typedef {object} Volume
 * @property {number} index Its place in the series.
 * @property {string} about
 * @property {number[]} instances DICOM's number of each slice.
 * @property {[number, number]} window
 * @property {number} reach Half the residual's window.
 * @property {Packed} before
 * @property {Packed} after
 */
/**
 * @typedef {object} View A stack. Triples run over the stored axes: column, row, slice.
 * @property {number[]} size
 * @property {number[]} spacing
 * @property {number[]} order The axes that run towards the feet, the back and the patient's left.
 * @property {boolean[]} flips Which axes run the other way.
 * @property {number} plane The place in `order` of the axis across the slices.
 * @property {boolean} is3d
 * @property {boolean} oriented
 * @property {number} count Volumes in the series, of which `volumes` may be only some.
 * @property {Volume[]} volumes
 * @property {(Packed & {stride: number}) | null} noise
 * @property {{score: number, volume: number, voxel: number[]}[]} places
 */
/** @typedef {{views: View[], left: number}} Views */

const NOT_FINITE = 65535;
/** @type {Map<number, (views: Views) => void>} */
const awaited = new Map();

// A script is all that a page may load from file://, so each file beside the page is one call of this.
Object.assign(window, {
  receiveViews: (/** @type {number} */ id, /** @type {Views} */ views) => awaited.get(id)?.(views),
});

/** @param {number} id @returns {Promise<Views>} */
function loadViews(id) {
  const embedded = document.getElementById(`views-${id}`);
  if (embedded) return Promise.resolve(JSON.parse(embedded.textContent ?? ""));
  return new Promise((resolve, reject) => {
    awaited.set(id, resolve);
    const script = document.createElement("script");
    script.src = `./${encodeURIComponent(document.body.dataset.beside ?? "")}/series-${id}.js`;
    script.onload = () => script.remove();
    script.onerror = reject;
    document.head.append(script);
  });
}

/** @param {Packed} packed */
function unpack(packed) {
  packed.loading ??= (async () => {
    const text = atob(packed.data);
    const bytes = new Uint8Array(text.length);
    for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    const halves = new Uint8Array(await new Response(stream).arrayBuffer());
    const codes = new Uint16Array(halves.length / 2);
    for (let n = 0; n < codes.length; n++) codes[n] = (halves[n] << 8) | halves[n + codes.length];
    packed.codes = codes;
    packed.data = "";
  })();
  return packed.loading;
}

/** @param {Packed & {stride?: number}} packed @param {number[]} size @returns {(voxel: number[]) => number} */
function reader({ codes, low, step, stride = 1 }, size) {
  const [columns, rows] = size.map((n) => Math.ceil(n / stride));
  return (voxel) => {
    const code = codes?.[(voxel[2] * rows + Math.floor(voxel[1] / stride)) * columns + Math.floor(voxel[0] / stride)];
    return code === undefined || code === NOT_FINITE ? Number.NaN : low + step * code;
  };
}
