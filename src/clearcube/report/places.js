// The lists that lead to doubts, findings, windows and faults.
const FAULTS_A_PAGE = 10, BANDS_A_FAULT = 3, CLOSE_SPAN = 40;
// Pixels with a replaced or saturated value, the largest change first.
let faults = [];
const largestFirst = (first, second) => second.size - first.size;
const isFlagged = ({ layer, pixel }, band) => layer.flags[pixel * bands.length + band] % MISSING;

function findFaults() {
  const found = new Map();
  for (const layer of withRole("overview", "window", "faults")) {
    for (let index = 0; index < layer.flags.length; index++) {
      if (layer.flags[index] % MISSING === PLAIN) continue;
      const held = pixelOf(layer, Math.floor(index / bands.length));
      found.set(held.row * scene.cols + held.col, { ...held, size: flaggedBands(held)[0].size });
      index = (held.pixel + 1) * bands.length - 1;
    }
  }
  faults = [...found.values()].sort(largestFirst);
}

function flaggedBands({ layer, pixel }, among = bands) {
  return among
    .filter((band) => isFlagged({ layer, pixel }, band))
    .map((band) => ({ band, value: valueOf(layer, pixel, band) }))
    .map((fault) => ({ ...fault, size: Math.abs(fault.value.removed) / scene.unit[fault.band] }))
    .sort(largestFirst);
}

function link(text, change) {
  const onclick = () => {
    update({ y: change.row ?? state.y, x: change.col ?? state.x, ...change });
    byId("viewer").scrollIntoView();
    byId("pictures").focus({ preventScroll: true });
  };
  return Object.assign(document.createElement("button"), { type: "button", textContent: text, onclick });
}

function item(...parts) {
  const element = document.createElement("li");
  element.append(...parts);
  return element;
}

// The held pixel from which most was removed in these bands, among the rows and columns given.
function mostChanged(layer, shown, rows, cols) {
  let best = { size: -1, row: rows[0], col: cols[0] };
  for (let row = indexOn(layer.rows, rows[0]); row <= indexOn(layer.rows, rows[1]); row++) {
    for (let col = indexOn(layer.cols, cols[0]); col <= indexOn(layer.cols, cols[1]); col++) {
      const pixel = row * layer.cols.count + col;
      const size = shown.reduce((sum, band) => sum + ((valueOf(layer, pixel, band).removed / scene.unit[band]) ** 2 || 0), 0);
      if (size > best.size) best = { size, ...pixelOf(layer, pixel) };
    }
  }
  return { row: best.row, col: best.col, y: (rows[0] + rows[1]) / 2, x: (cols[0] + cols[1]) / 2, span: 1 + Math.max(rows[1] - rows[0], cols[1] - cols[0]) };
}

function listPlaces() {
  const items = [
    ...scene.doubts.map(({ text, worst_band, rows, cols }) => {
      const band = Math.floor(worst_band / scene.bandStep);
      return item(text.replace(/^It/, "What was removed"), link("Show", { band, colour: 0, ...mostChanged(overview, [band], rows, cols) }));
    }),
    ...scene.findings.map(({ text, band }) => item(`Found: ${text}.`, link("Show", { band, colour: 0, span: Infinity }))),
    ...withRole("window").map((layer) => {
      const [rows, cols] = [layer.rows, layer.cols].map(({ start, count }) => [start, start + count - 1]);
      return item(`${layer.reason}: rows ${rows.join(" to ")}, columns ${cols.join(" to ")}.`, link("Show", mostChanged(layer, bands, rows, cols)));
    }),
  ];
  if (overview.rows.step === 1 && !noiseless) {
    const { row, col } = mostChanged(overview, bands, [0, scene.rows - 1], [0, scene.cols - 1]);
    items.push(item(`The pixel that changed most: row ${row}, column ${col}.`, link("Show", { row, col, span: CLOSE_SPAN })));
  }
  byId("places").replaceChildren(...(items.length ? items : [item("None.")]));
}

function listFaults(first) {
  const narrowed = byId("in-band").checked, total = scene.flagged.toLocaleString("en");
  const within = (fault) => flaggedBands(fault, narrowed ? [state.band] : bands);
  const listed = !narrowed ? faults : faults
    .flatMap((fault) => within(fault).map(({ size }) => ({ ...fault, size })))
    .sort(largestFirst);
  const page = listed.slice(first, first + FAULTS_A_PAGE);
  const where = (narrowed ? ` at ${bandName(state.band)}` : "") + (overview.rows.step > 1 || scene.bandStep > 1 ? " that this page holds" : "");
  const range = page.length ? `Pixels ${first + 1} to ${first + page.length} of ${listed.length}${where}, the largest change first.` : `There are none${where}.`;
  byId("fault-count").textContent = scene.flagged ? `Values replaced or saturated: ${total}. ${range}` : "No value was replaced or saturated.";
  byId("faults").replaceChildren(...page.map((fault) => {
    const { row, col } = fault, flagged = within(fault), rest = flagged.length - BANDS_A_FAULT;
    const links = flagged.slice(0, BANDS_A_FAULT).map(({ band, value: { flag, before, after } }) => link(
      `${bandName(band)}: ${flag === SATURATED ? "saturated, " : ""}${valueText(before, band)} → ${valueText(after, band)}`,
      { row, col, band, colour: 0, span: CLOSE_SPAN }));
    return item(`Row ${row}, column ${col}:`, ...links, rest > 0 ? ` and ${rest} more, marked in its spectrum` : "");
  }));
  byId("fault-filter").hidden = !faults.length || bands.length === 1;
  byId("pager").hidden = listed.length <= FAULTS_A_PAGE;
  byId("earlier").onclick = () => listFaults(Math.max(0, first - FAULTS_A_PAGE));
  byId("later").onclick = () => listFaults(first + (first + FAULTS_A_PAGE < listed.length ? FAULTS_A_PAGE : 0));
}
