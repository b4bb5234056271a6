// Before, after and what was removed: three views of one place.
const PICTURES = { before: "Before", after: "After", removed: "Removed" };
const FLAG_COLOURS = { [REPLACED]: [17, 17, 17], [SATURATED]: [255, 212, 0], [MISSING]: [150, 190, 150] };
// By the contrast control: the share of values that each end of the grey scale cuts off.
const TAILS = [0, 0.001, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3];
const PAINTED_SIDE = 640, MOST_RINGS = 150, RING_RADIUS = 6;

// The first and last edge of the rows and the columns in view.
function inView({ y, x, span }) {
  const edges = (centre, length) => {
    const side = Math.min(span, length), first = clamp(centre - side / 2, -0.5, length - 0.5 - side);
    return [first, first + side];
  };
  return { rows: edges(y, scene.rows), cols: edges(x, scene.cols) };
}

// The layer's pixels in view, thinned to what a screen can show, with a margin for panning.
function visiblePart(layer, view, side, margin) {
  const span = Math.max(view.rows[1] - view.rows[0], view.cols[1] - view.cols[0]);
  const thin = Math.ceil(span / layer.rows.step / side);
  const [rows, cols] = ["rows", "cols"].map((name) => {
    const first = indexOn(layer[name], view[name][0] - margin * span + 0.01);
    const last = indexOn(layer[name], view[name][1] + margin * span - 0.01);
    return Array.from({ length: Math.floor((last - first) / thin) + 1 }, (_, index) => first + index * thin);
  });
  return { rows, cols, step: thin * layer.rows.step, pixels: rows.flatMap((row) => cols.map((col) => row * layer.cols.count + col)) };
}

function scaleOf(layer, band, view, contrast) {
  const values = visiblePart(layer, view, 100, 0).pixels.map((pixel) => valueOf(layer, pixel, band));
  const sorted = Float64Array.from(values.flatMap(({ before, after }) => [before, after]).filter(Number.isFinite)).sort();
  const cut = Math.floor(TAILS[contrast] * sorted.length);
  const low = sorted[cut] ?? 0, high = sorted.at(-1 - cut) ?? 0, flat = low === high ? Math.abs(low) || 1 : 0;
  // A spoilt run removes far more than the noise, and would fill the picture with the scale's two ends.
  const reach = 3 * scene.unit[band] * Math.max(1, scene.measures.excess[band]) * 1.3 ** (3 - contrast);
  return { band, low: low - flat, high: high + flat, reach, present: sorted.length, constant: sorted[0] === sorted.at(-1) };
}

function colourOf(name, values, scales) {
  const flag = Math.max(values[0].flag, values.at(-1).flag, values[values.length >> 1].flag);
  if (flag === MISSING || (flag && name === "removed")) return FLAG_COLOURS[flag];
  if (name === "removed" && values.length === 1) {
    const strength = clamp(values[0].removed / scales[0].reach, -1, 1);
    return (strength < 0 ? [33, 102, 172] : [178, 24, 43]).map((end) => 255 + (end - 255) * Math.abs(strength));
  }
  const levels = scales.map(({ low, high, reach }, channel) =>
    255 * (name === "removed" ? 0.5 + values[channel].removed / reach / 2 : (values[channel][name] - low) / (high - low)));
  return levels.length === 1 ? [levels[0], levels[0], levels[0]] : levels;
}

// An image trace of the layer for each picture.
function paint(layer, view, scales) {
  const { rows, cols, step, pixels } = visiblePart(layer, view, PAINTED_SIDE, 0.25);
  const images = Object.keys(PICTURES).map((name) => [name, new ImageData(cols.length, rows.length)]);
  images.forEach(([, image]) => image.data.fill(255));
  pixels.forEach((pixel, index) => {
    const values = scales.map(({ band }) => valueOf(layer, pixel, band));
    for (const [name, { data }] of images) [data[4 * index], data[4 * index + 1], data[4 * index + 2]] = colourOf(name, values, scales);
  });
  const canvas = Object.assign(document.createElement("canvas"), { width: cols.length, height: rows.length });
  const place = { y0: placeOn(layer.rows, rows[0]), x0: placeOn(layer.cols, cols[0]), dx: step, dy: step };
  return Object.fromEntries(images.map(([name, image]) => {
    canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
    return [name, { type: "image", source: canvas.toDataURL(), ...place }];
  }));
}

function marks(places, marker) {
  return { x: places.map((at) => at.col), y: places.map((at) => at.row), mode: "markers", marker };
}

function colourBar(name, { low, high, reach }) {
  const [cmin, cmax, colorscale] = name === "removed" ? [-reach, reach, DIVERGING] : [low, high, [[0, "#000"], [1, "#fff"]]];
  const colorbar = { orientation: "h", thickness: 8, y: 1, yanchor: "bottom", ypad: 4, nticks: 5, tickangle: 0, exponentformat: "e", minexponent: 5 };
  return marks([{ row: null, col: null }], { color: [cmin], cmin, cmax, colorscale, colorbar });
}

let painted = {}, rings = [];

function drawPictures(state) {
  const view = inView(state), shown = state.colour ? scene.colour : [state.band];
  const base = withRole("overview", "sharp").findLast((layer) => holds(layer, shown));
  const key = JSON.stringify([view, shown, state.contrast]);
  if (painted.key !== key) {
    const windows = withRole("window").filter((layer) => ["rows", "cols"].every((name) =>
      layer[name].start < view[name][1] && layer[name].start + layer[name].count > view[name][0]));
    const closest = windows.find((layer) => state.span <= 2 * Math.max(layer.rows.count, layer.cols.count));
    const scales = shown.map((band) => scaleOf(closest ?? base, band, view, state.contrast));
    // A photo's channels share a scale, which keeps its colours.
    const shared = { low: Math.min(...scales.map(({ low }) => low)), high: Math.max(...scales.map(({ high }) => high)) };
    if (bands.length <= 4 && !scene.wavelengths) scales.forEach((scale) => Object.assign(scale, shared));
    painted = { key, scales, images: [base, ...windows].map((layer) => paint(layer, view, scales)) };
  }
  byId("shown").textContent = describeView(state, view, base, painted.scales);

  const flagged = faults.filter((fault) => shown.some((band) => isFlagged(fault, band)));
  rings = flagged.length <= MOST_RINGS ? flagged : [];
  const shapes = withRole("window").map(({ rows, cols }) => ({
    type: "rect", y0: rows.start - 0.5, y1: rows.start + rows.count - 0.5, x0: cols.start - 0.5, x1: cols.start + cols.count - 0.5,
    line: { color: AMBER, width: 1.5 },
  }));
  const side = Math.min(byId("before").parentNode.clientWidth - 56, 420);
  const whole = { constrain: "domain", showgrid: false, ticks: "outside", ticklen: 3, tickformat: "d", tickangle: 0, automargin: false };
  const ticks = ([first, last]) => (last - first < 6 ? { dtick: Math.ceil(state.span / 8) } : { nticks: Math.max(2, Math.round((7 * (last - first)) / state.span)) });
  return Object.entries(PICTURES).map(([name, title]) => plot(name, `${title}, ${state.colour ? "in colour" : bandName(state.band)}`, [
    ...painted.images.map((images) => ({ ...images[name] })),
    marks(name === "removed" ? rings : [], { symbol: "circle-open", size: 2 * RING_RADIUS, color: "#111" }),
    marks([state], { symbol: "square-open", size: Math.max(11, side / state.span + 3), color: PINK, line: { width: 2 } }),
    ...(state.colour ? [] : [colourBar(name, painted.scales[0])]),
  ], {
    height: 120 + side * clamp(scene.rows / scene.cols, 0.4, 1),
    margin: { l: 48, r: 8, t: 72, b: 48, autoexpand: false },
    xaxis: axis("column", { ...whole, title: { text: "column" }, ...ticks(view.cols), range: [...view.cols] }),
    yaxis: axis("row", { ...whole, ...ticks(view.rows), range: view.rows.toReversed(), scaleanchor: "x", constraintoward: "top" }),
    shapes,
    showlegend: false,
    hovermode: false,
    dragmode: TOUCH ? false : state.drag,
    uirevision: undefined,
    buttons: ["zoom2d", "pan2d"],
  }));
}

function describeView(state, view, base, scales) {
  const [{ band, present, constant }] = scales;
  const part = (name, word) => {
    const [first, last] = [Math.round(view[name][0] + 0.01), Math.round(view[name][1] - 0.01)];
    return last - first + 1 < scene[name] && `${word} ${first} to ${last} of ${scene[name]} are in view.`;
  };
  const exact = scene.valueUnits && overview.step[band] === 1;
  return [
    state.colour ? `Red, green and blue are ${scene.colour.map(bandName).join(", ")}.` : `Band ${scene.numbers[band]}.`,
    !state.colour && !scene.denoised[band] && "It passed through unchanged.",
    !state.colour && scene.rebuilt[band] && "It was mostly rebuilt from other bands.",
    present ? constant && "All values in view are the same." : "All values in view are missing.",
    part("rows", "Rows"),
    part("cols", "Columns"),
    base.rows.step > 1 && `The overview holds one pixel in ${base.rows.step} each way; outlined windows hold every pixel.`,
    overview.rows.step > base.rows.step && `Spectra are held for one pixel in ${overview.rows.step} each way.`,
    scene.bandStep > 1 && `The page holds one band in ${scene.bandStep}.`,
    exact ? "Values are the file's own." : `Values are rounded to ${short(overview.step[band], 2)}.`,
  ].filter(Boolean).join(" ");
}

// The place under the pointer. Where pixels are too small to aim at, a fault's ring counts as its pixel.
function placeOf({ target, clientX, clientY }, state) {
  // After a tap, Plotly adds a click of its own that has no place.
  if (!target.matches(".nsewdrag") || !clientX) return undefined;
  const box = target.getBoundingClientRect(), { rows, cols } = inView(state), perPoint = (rows[1] - rows[0]) / box.height;
  const row = rows[0] + (clientY - box.top) * perPoint, col = cols[0] + (clientX - box.left) * perPoint;
  const ringed = perPoint > 0.5 && rings.find((ring) => Math.hypot(ring.row - row, ring.col - col) < RING_RADIUS * perPoint);
  return ringed || { row: Math.round(row), col: Math.round(col) };
}

function showValues(row, col, { band, colour }) {
  const shown = colour ? scene.colour : [band], held = nearestPixel(row, col, shown);
  const values = shown.map((each) => valueOf(held.layer, held.pixel, each));
  const listed = (name) => `${name} ${values.map((value, index) => valueText(value[name], shown[index])).join(" / ")}`;
  const flag = Math.max(...values.map((value) => value.flag));
  const parts = [...(flag === MISSING ? [] : Object.keys(PICTURES).map(listed)), FLAG_NAMES[flag]];
  byId("readout").textContent = `Row ${held.row}, column ${held.col}: ${parts.filter(Boolean).join(", ")}`;
}
