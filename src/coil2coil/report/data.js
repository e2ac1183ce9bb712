// Loading and decoding the data of a series, which views.py writes.

/** @typedef {{data: string, bytes?: Uint8Array, loading?: Promise<void>}} Packed A volume, as volume_encoding.py writes it. */
/**
 * @typedef {object} Volume
 * @property {number} index Its position in the series.
 * @property {number | null} echoTime In ms.
 * @property {number | null} bValue In s/mm².
 * @property {number[]} instances DICOM's number of each slice.
 * @property {number[]} window The values that are drawn black and white.
 * @property {number} reach Half the width of the residual's display window.
 * @property {Packed} before
 * @property {Packed} after
 * @property {number | null} noise Its index in the view's `noiseMaps`.
 */
/**
 * @typedef {object} View A stack. Triples run over the stored axes: column, row, slice.
 * @property {number[]} size
 * @property {number[]} spacing
 * @property {number[]} order The axes that run towards the feet, the back and the patient's left.
 * @property {boolean[]} flips Which axes run the other way.
 * @property {number} plane The index in `order` of the axis across the slices.
 * @property {boolean} is3d
 * @property {boolean} oriented
 * @property {number} count Volumes in the series, of which `volumes` may be only some.
 * @property {Volume[]} volumes
 * @property {(Packed & {window: number[]})[]} noiseMaps
 * @property {{score: number, volume: number, voxel: number[]}[]} places The residual's hotspots, strongest first.
 */
/** @typedef {{views: View[], count: number}} Views The stacks of a series, which has `count` in all. */

/** @type {Map<number, (views: Views) => void>} */
const awaited = new Map();

// A script is all that a page may load from file://, so each file beside the page is one call of this.
Object.assign(window, {
  receiveViews: (/** @type {number} */ id, /** @type {Views} */ views) => awaited.get(id)?.(views),
});

/**
 * Load the stacks of a series, from the page itself or from its script in the data folder.
 * @param {number} id
 * @param {string | undefined} file Its script beside the page.
 * @returns {Promise<Views>}
 */
function loadViews(id, file) {
  const embedded = document.getElementById(`views-${id}`);
  if (embedded) return Promise.resolve(JSON.parse(embedded.textContent ?? ""));
  return new Promise((resolve, reject) => {
    awaited.set(id, resolve);
    const script = document.createElement("script");
    script.src = `./${encodeURIComponent(document.body.dataset.beside ?? "")}/${file}`;
    script.onload = () => script.remove();
    script.onerror = reject;
    document.head.append(script);
  });
}

/**
 * Decode and inflate a volume's bytes, once. The promise resolves when `packed.bytes` is set.
 * @param {Packed} packed
 */
function unpack(packed) {
  packed.loading ??= (async () => {
    const text = atob(packed.data);
    const bytes = new Uint8Array(text.length);
    for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    packed.bytes = new Uint8Array(await new Response(stream).arrayBuffer());
    packed.data = "";
  })();
  return packed.loading;
}

/**
 * Return a function that gives the value at a voxel of an unpacked volume, by joining its three bytes to a float32.
 * @param {Packed} packed
 * @param {number[]} size
 */
function reader({ bytes = new Uint8Array() }, [columns, rows, slices]) {
  const count = columns * rows * slices;
  const bits = new Uint32Array(1);
  const float = new Float32Array(bits.buffer);
  return (/** @type {number[]} */ voxel) => {
    const n = (voxel[2] * rows + voxel[1]) * columns + voxel[0];
    bits[0] = (bytes[n] << 24) | (bytes[n + count] << 16) | (bytes[n + 2 * count] << 8);
    return float[0];
  };
}

/** @param {View} view @param {Volume} volume */
const noiseMapOf = (view, volume) => (volume.noise === null ? null : view.noiseMaps[volume.noise]);

/** @param {number} value @param {number} digits */
const rounded = (value, digits) => String(Number(value.toPrecision(digits)));
