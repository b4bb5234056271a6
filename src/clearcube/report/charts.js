// The charts of a pixel, of a band and of the whole run.
const positions = scene.wavelengths ?? scene.numbers;
const breaks = new Set(scene.breaks);
// The bands in order, with a null wherever a line must break.
const drawnBands = bands.flatMap((band) => (breaks.has(band) ? [null, band] : [band]));
const anyDenoised = scene.denoised.includes(true);
const units = scene.wavelengthUnits && ` (${scene.wavelengthUnits})`;
const valueAxis = (text) => axis(scene.valueUnits ? `${text} (${scene.valueUnits})` : text);
const NO_NOISE = "No noise was found, so none was removed.";
const noiseless = scene.noise.some(Boolean) ? undefined : NO_NOISE;

function series(name, color, valueAt, more) {
  const at = (read) => drawnBands.map((band) => (band === null || (anyDenoised && !scene.denoised[band]) ? null : read(band)));
  return { name, x: at((band) => positions[band]), y: at(valueAt), customdata: drawnBands, mode: "lines+markers", line: { color, width: 1.2 }, marker: { size: bands.length > 20 ? 2.5 : 7 }, ...more };
}

function points(name, color, symbol, valueAt) {
  const trace = series(name, color, valueAt, { mode: "markers", marker: { color, symbol, size: 9, line: { width: 2 } } });
  return trace.y.some((value) => value !== null) ? [trace] : [];
}

function plotByBand(id, title, traces, { band }, { shapes = [], ...layout }) {
  const cursor = { type: "line", x0: positions[band], x1: positions[band], yref: "paper", y0: 0, y1: 1, line: { color: PINK, width: 1 } };
  const xaxis = scene.wavelengths ? axis(`wavelength${units}`) : axis("band", bands.length < 8 && { dtick: 1 });
  return plot(id, title, traces, { xaxis, shapes: [cursor, ...shapes], ...layout });
}

function drawPixel(state) {
  const { layer, pixel, row, col } = nearestPixel(state.row, state.col);
  const values = bands.map((band) => valueOf(layer, pixel, band));
  const flagged = (valueAt) => [[REPLACED, RED, "circle-open"], [SATURATED, AMBER, "triangle-up-open"]].flatMap(([flag, color, symbol]) =>
    points(FLAG_NAMES[flag], color, symbol, (band) => (values[band].flag === flag ? valueAt(band) : null)));
  const before = (band) => values[band].before, removed = (band) => values[band].removed / scene.unit[band];
  const missing = bands.every((band) => values[band].flag === MISSING || (anyDenoised && !scene.denoised[band]));
  const absent = missing ? "This pixel holds no data. Choose another." : undefined;
  const name = `${row === state.row && col === state.col ? "Row" : "Nearest held: row"} ${row}, column ${col}`;
  return [
    plotByBand("spectrum", name, [series("before", GREY, before), series("after", BLUE, (band) => values[band].after), ...flagged(before)],
      state, { yaxis: valueAxis("value"), absent }),
    plotByBand("pixel-residual", "Removed from this pixel", [series("removed", GREY, removed), ...flagged(removed)], state,
      { yaxis: axis("× noise", { zeroline: true }), showlegend: true, absent: absent ?? noiseless }),
  ];
}

function drawBand({ band }) {
  const columns = Array.from({ length: profile.cols.count }, (_, index) => valueOf(profile, index, band));
  const line = (name, color) => ({ name, x0: 0, dx: profile.cols.step, y: columns.map((value) => value[name]), mode: columns.length > 1 ? "lines" : "markers", line: { color, width: 1.2 } });
  const passed = scene.denoised[band] ? undefined : "This band passed through unchanged.";

  // Bins are whole steps wide, or rounded values would comb the histogram.
  const noise = scene.noise[band], step = overview.step[band], spread = noise * Math.max(1, scene.measures.excess[band]);
  const width = step * (2 * Math.floor(spread / step / 8) + 1);
  const counts = new Map();
  let total = 0;
  for (let pixel = 0; pixel < overview.rows.count * overview.cols.count; pixel += 1 + Math.floor(overview.after.length / bands.length / 1e5)) {
    const { flag, removed } = valueOf(overview, pixel, band), bin = Math.round(removed / width);
    if (flag !== MISSING) total++;
    if (Math.abs(removed) <= scene.sigmas.at(-1) * spread) counts.set(bin, (counts.get(bin) ?? 0) + 1);
  }
  const measured = [...counts.values()].map((count) => (count * noise) / total / width);
  const range = [Math.log10((0.5 * noise) / total / width), Math.log10(2 * Math.max(0.4, ...measured))];
  return [
    plot("profile", `Column means, ${bandName(band)}`, [line("before", GREY), line("after", BLUE)],
      { xaxis: axis(profile.cols.step > 1 ? `column (one in ${profile.cols.step})` : "column"), yaxis: valueAxis("mean"), absent: passed }),
    plot("density", `Noise density, ${bandName(band)}`, [
      { name: "removed", type: "bar", x: [...counts.keys()].map((bin) => (bin * width) / noise), y: measured, marker: { color: "#b4bcc8" } },
      { name: "fitted", x: scene.sigmas, y: scene.densities[band], mode: "lines", line: { color: BLUE } },
    ], { xaxis: axis("removed, × noise"), yaxis: axis("density", { type: "log", dtick: 1, range }), bargap: 0, absent: passed ?? (noise ? undefined : NO_NOISE) }),
  ];
}

function drawRun(state) {
  const absent = noiseless;
  const measures = [["excess", "size", GREY], ["structure", "structure", BLUE], ["shift", "shift", AMBER]];
  const limit = ([kind, , color]) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: scene.limits[kind], y1: scene.limits[kind], line: { color, width: 1, dash: "dot" } });
  const noises = scene.noise.filter(Boolean), wide = Math.max(...noises) > 30 * Math.min(...noises);
  return [
    plotByBand("measures", "Removed, against the noise", measures.map(([kind, name, color]) =>
      series(name, color, (band) => Math.abs(scene.measures[kind][band] ?? NaN))), state, { yaxis: axis("× noise"), shapes: measures.map(limit), absent }),
    plotByBand("noise", "Noise in each band", [
      series("noise", BLUE, (band) => scene.noise[band]),
      ...points("mostly rebuilt", AMBER, "circle-open", (band) => (scene.rebuilt[band] ? scene.noise[band] : null)),
    ], state, { yaxis: { ...valueAxis("noise"), ...(wide ? { type: "log", dtick: 1 } : { rangemode: "tozero" }) }, showlegend: true, absent }),
    plotByBand("flagged", "Faults in each band", [["replaced", RED], ["saturated", AMBER]].map(([name, color]) =>
      series(name, color, (band) => scene[name][band])), state,
    { yaxis: axis("% of pixels", { rangemode: "tozero" }), absent: scene.flagged ? undefined : "No value was replaced or saturated." }),
  ];
}

function drawCorrelation() {
  const z = scene.correlation.map((row) => row.map((value) => value && value / 100)), numbers = scene.correlated;
  const trace = { type: "heatmap", x: numbers, y: numbers, z, zmin: -1, zmax: 1, colorscale: DIVERGING, colorbar: { thickness: 8 }, hovertemplate: "bands %{x} and %{y}: %{z}<extra></extra>" };
  const bandAxis = axis("band", { constrain: "domain", showgrid: false, ...(numbers.length < 8 && { dtick: 1 }) });
  return plot("correlation", "Correlation of the residual", [trace], {
    xaxis: bandAxis,
    yaxis: { ...bandAxis, autorange: "reversed", scaleanchor: "x" },
    margin: { l: 48, r: 8, t: 44, b: 40 },
    hovermode: "closest",
    absent: bands.length > 1 ? noiseless : "There is only one band.",
  });
}
