// One state drives every control and chart. It is kept in the address, so that Back and a reload restore it.
const LONGEST = Math.max(scene.rows, scene.cols), SHORTEST = Math.min(scene.rows, scene.cols);
// A scene more elongated than this opens on a part of itself.
const MOST_ELONGATED = 4;
const BOUNDS = {
  band: [0, bands.length - 1], colour: [0, scene.colour.length && 1], contrast: [0, TAILS.length - 1],
  row: [0, scene.rows - 1], col: [0, scene.cols - 1], y: [0, scene.rows - 1], x: [0, scene.cols - 1], span: [Math.min(4, LONGEST), LONGEST],
};
const state = { drag: "zoom" };
let drawn = {}, drawing = Promise.resolve();

function update(change) {
  for (const [name, [low, high]] of Object.entries(BOUNDS)) {
    const value = clamp(Number(change[name] === "" ? NaN : change[name]), low, high);
    if (!Number.isNaN(value)) state[name] = ["y", "x", "span"].includes(name) ? value : Math.round(value);
  }
  const { band, row, col, contrast } = state;
  const fields = { wavelength: short(positions[band] ?? NaN), band: scene.numbers[band], "band-slider": band, row, col, contrast };
  for (const [id, value] of Object.entries(fields)) byId(id).value = value;
  byId("band-slider").ariaValueText = bandName(band);
  byId("colour").checked = state.colour;
  document.body.ariaBusy = true;
  // Changes that arrive while the charts are drawn are drawn together.
  const turn = (drawing = drawing.then(() => new Promise(setTimeout)).then(() => turn === drawing && draw()).catch(reportError).then(() => {
    if (turn === drawing) document.body.ariaBusy = false;
  }));
  return turn;
}

async function draw() {
  const now = { ...state, width: document.body.clientWidth };
  const changed = (...names) => [...names, "width"].some((name) => now[name] !== drawn[name]);
  showValues(now.row, now.col, now);
  if (byId("in-band").checked && changed("band")) listFaults(0);
  await Promise.all([
    drawPictures(now),
    changed("band", "row", "col") && drawPixel(now),
    changed("band") && [...drawBand(now), ...drawRun(now)],
    changed() && drawCorrelation(),
  ].flat());
  drawn = now;
  location.replace(`#${new URLSearchParams(Object.keys(BOUNDS).map((name) => [name, short(now[name], 8)]))}`);
}

function choosePixel(row, col) {
  const { rows, cols } = inView(state), follow = (place, [first, last], centre) => (place < first || place > last ? place : centre);
  update({ row, col, y: follow(row, rows, state.y), x: follow(col, cols, state.x) });
}

const chooseBand = (band) => update({ band, colour: 0 });
const zoom = (factor) => update({ span: state.span * factor, y: state.row, x: state.col });

function chooseWavelength(typed) {
  // 850 means nanometres also where the file gives micrometres.
  const wanted = typed > 100 * Math.max(...positions) ? typed / 1000 : typed;
  const distance = (band) => Math.abs(positions[band] - wanted);
  chooseBand(bands.reduce((best, band) => (distance(band) < distance(best) ? band : best), state.band));
}

function listenToControls() {
  const on = (id, event, act) => byId(id).addEventListener(event, ({ target }) => act(target.valueAsNumber));
  on("wavelength", "change", chooseWavelength);
  on("band", "change", (number) => chooseBand(number / scene.bandStep));
  on("band-slider", "input", chooseBand);
  on("colour", "change", () => update({ colour: byId("colour").checked }));
  on("contrast", "input", (contrast) => update({ contrast }));
  on("row", "change", (row) => choosePixel(row, state.col));
  on("col", "change", (col) => choosePixel(state.row, col));
  on("in-band", "change", () => listFaults(0));
  on("zoom-in", "click", () => zoom(0.5));
  on("zoom-out", "click", () => zoom(2));
  on("zoom-all", "click", () => zoom(Infinity));
  on("pictures", "pointerleave", () => showValues(state.row, state.col, state));
  onKeys("wavelength", { ArrowUp: () => chooseBand(state.band + 1), ArrowDown: () => chooseBand(state.band - 1) });
  const move = (down, across) => (far) => choosePixel(state.row + down * (far ? 10 : 1), state.col + across * (far ? 10 : 1));
  onKeys("pictures", {
    ArrowUp: move(-1, 0), ArrowDown: move(1, 0), ArrowLeft: move(0, -1), ArrowRight: move(0, 1),
    "+": () => zoom(0.5), "=": () => zoom(0.5), "-": () => zoom(2), 0: () => zoom(Infinity),
    PageUp: () => chooseBand(state.band + 1), PageDown: () => chooseBand(state.band - 1),
  });
  addEventListener("resize", () => document.body.clientWidth !== drawn.width && !matchMedia("print").matches && update({}));
}

function onKeys(id, actions) {
  byId(id).addEventListener("keydown", (event) => {
    if (!(event.key in actions) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event.shiftKey);
  });
}

function listenToCharts() {
  for (const picture of Object.keys(PICTURES).map(byId)) {
    const onPlace = (type, act) => picture.addEventListener(type, (event) => {
      const place = placeOf(event, state);
      if (place) act(place.row, place.col);
    });
    onPlace("pointermove", (row, col) => showValues(row, col, state));
    onPlace("click", (row, col) => update(nearestPixel(row, col)));
    picture.on("plotly_relayout", () => {
      const { xaxis: { range: [left, right] }, yaxis: { range: [bottom, top] }, dragmode } = picture.layout;
      state.drag = dragmode;
      update({ x: (left + right) / 2, y: (top + bottom) / 2, span: Math.max(right - left, bottom - top) });
    });
  }
  for (const id of ["spectrum", "pixel-residual", "measures", "noise", "flagged"]) {
    byId(id).on("plotly_click", ({ points: [{ customdata }] }) => chooseBand(customdata));
  }
}

// The held pixel nearest to the middle that has data.
function firstPixel() {
  let best = { distance: Infinity, row: 0, col: 0 };
  for (let pixel = 0; pixel < overview.rows.count * overview.cols.count; pixel++) {
    const { row, col } = pixelOf(overview, pixel), distance = Math.hypot(row - (scene.rows >> 1), col - (scene.cols >> 1));
    if (distance < best.distance && valueOf(overview, pixel, scene.firstBand).flag !== MISSING) best = { distance, row, col };
  }
  return best;
}

async function start() {
  await Promise.all(layers.map(unpack));
  byId("wavelength-label").hidden = !scene.wavelengths;
  byId("wavelength-label").firstChild.textContent = `Wavelength${units}`;
  byId("colour").parentNode.hidden = !scene.colour.length;
  byId("band-slider").max = bands.length - 1;
  byId("band").step = scene.bandStep;
  findFaults();
  listPlaces();
  listFaults(0);
  const { row, col } = firstPixel(), span = LONGEST > MOST_ELONGATED * SHORTEST ? Math.max(2 * SHORTEST, CLOSE_SPAN) : LONGEST;
  update({ band: scene.firstBand, colour: bands.length === 3, contrast: 3, row, col, y: row, x: col, span });
  await update(Object.fromEntries(new URLSearchParams(location.hash.slice(1))));
  listenToControls();
  listenToCharts();
}

start();
