// The scene's values, from the layers that packing.py made.
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const [PLAIN, REPLACED, SATURATED, MISSING] = [0, 1, 2, 3];
const FLAG_NAMES = ["", "replaced", "saturated", "missing"];

const scene = JSON.parse(byId("scene").textContent);
const layers = JSON.parse(byId("layers").textContent);
const withRole = (...roles) => layers.filter((layer) => roles.includes(layer.role));
const [overview] = layers, [faultPixels] = withRole("faults"), [profile] = withRole("profile");
const bands = [...scene.numbers.keys()];

async function inflate(text) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = letters.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackCodes(planes, length, stride) {
  const codes = new Int32Array(length);
  (await Promise.all(planes.map(inflate))).forEach((bytes, plane) => {
    for (let index = 0; index < length; index++) codes[index] |= bytes[index] << (8 * plane);
  });
  for (let index = 0; index < length; index++) {
    const earlier = stride && index >= stride ? codes[index - stride] : 0;
    codes[index] = ((codes[index] >>> 1) ^ -(codes[index] & 1)) + earlier;
  }
  return codes;
}

async function unpack(layer) {
  layer.flags = await inflate(layer.flags[0]);
  layer.after = await unpackCodes(layer.after, layer.flags.length, layer.stride);
  layer.removed = await unpackCodes(layer.removed, layer.flags.length, 0);
  layer.slots = [];
  layer.bands.forEach((band, slot) => (layer.slots[band] = slot));
}

function valueOf(layer, pixel, band) {
  const slot = layer.slots[band], index = pixel * layer.bands.length + slot, flag = layer.flags[index];
  if (flag === MISSING) return { flag, before: NaN, after: NaN, removed: NaN };
  const after = layer.offset[slot] + layer.step[slot] * stepsOf(layer.after[index], layer.linear);
  const removed = layer.step[slot] * stepsOf(layer.removed[index], layer.linear);
  return { flag, before: after + removed, after, removed };
}

function stepsOf(code, linear) {
  return Math.abs(code) <= linear ? code : Math.sign(code) * linear * Math.exp(Math.abs(code) / linear - 1);
}

const placeOn = (axis, index) => axis.start + index * axis.step;
const indexOn = (axis, place) => clamp(Math.round((place - axis.start) / axis.step), 0, axis.count - 1);

function pixelOf(layer, pixel) {
  const { rows, cols } = layer;
  const [row, col] = layer.pixels?.[pixel] ?? [placeOn(rows, Math.floor(pixel / cols.count)), placeOn(cols, pixel % cols.count)];
  return { layer, pixel, row, col };
}

// The held pixel nearest to a place, among the layers that have all of the wanted bands.
function nearestPixel(row, col, wanted = bands) {
  const listed = faultPixels?.pixels.findIndex((pixel) => pixel[0] === row && pixel[1] === col) ?? -1;
  if (listed >= 0) return pixelOf(faultPixels, listed);
  const distance = (held) => Math.hypot(held.row - row, held.col - col);
  return withRole("overview", "sharp", "window")
    .filter((layer) => holds(layer, wanted))
    .map((layer) => pixelOf(layer, indexOn(layer.rows, row) * layer.cols.count + indexOn(layer.cols, col)))
    .reduce((best, held) => (distance(held) < distance(best) ? held : best));
}

const holds = (layer, wanted) => wanted.every((band) => band in layer.slots);
const short = (value, digits = 5) => String(Number(value.toPrecision(digits)));
const bandName = (band) =>
  scene.wavelengths ? `${short(scene.wavelengths[band] ?? NaN)} ${scene.wavelengthUnits}`.trim() : `band ${scene.numbers[band]}`;

// With no more digits than the page holds.
function valueText(value, band) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(overview.step[band])) + 1;
  return value ? short(value, Math.abs(value) > 1e15 ? 6 : clamp(digits, 1, 15)) : "0";
}
