// Builds the map: the final mean over one or two swept parameters, on which a click picks a cell.

// Return what an axis offers as a side of the map: itself, or each parameter of its points.
function sidesOf(axis) {
  if (!axis.parameters.length) return [{ ...axis, axis }];
  return axis.parameters.map((parameter) => ({ ...parameter, axis, isScattered: true }));
}

// Return a cell's position on a side. Scattered numbers lie at their values, all else evenly.
function placeOn(side, at) {
  const index = at[side.axis.dim];
  return !side.isScattered
    ? index
    : (side.numbers?.[index] ?? categoriesOf(side).indexOf(side.texts[index]));
}
const categoriesOf = (side) => (side.categories ??= [...new Set(side.texts)]);

function sideLayout(side, mostTicks) {
  if (!side.isScattered || !side.numbers) {
    return evenAxis({ ...side, texts: categoriesOf(side) }, mostTicks);
  }
  return {
    title: { text: plain(nameWithUnits(side)) },
    type: side.isLog ? "log" : "linear",
    fixedrange: true,
    zeroline: false,
  };
}

// The plane is cached while clicks move within it, since Plotly skips arrays that it has drawn.
let lastPlane = {};

// Return every cell along `axes`, with other dimensions as in `at`. The first axis varies fastest.
function planeOf(leaf, measure, at, axes, sides) {
  const { variable, sign } = measure;
  const block = blockOf(measure, at);
  const choice = choiceOf(leaf, variable);
  const places = axes.reduce(
    (some, axis) =>
      range(axis.texts.length).flatMap((i) => some.map((one) => ({ ...one, [axis.dim]: i }))),
    [{ ...at, t: block.points - 1 }],
  );
  const cells = places.map((here) => ({
    at: here,
    text: plain(joined(axes.map((axis) => placeText(axis, here[axis.dim])))),
    ...pointAt(block, here),
    ...(block.arrays.bound ? {} : theoryAt(leaf, variable, here, leaf.rounds)),
  }));
  const ranked = cells.filter((cell) => !isNaN(cell.mean));
  const isBest = (cell) =>
    leaf.axes.every(
      (axis) => !axis.chosen || cell.at[axis.dim] === bestIndex(choice, axis, cell.at),
    );
  const best = axes.some((axis) => axis.chosen) ? ranked.filter(isBest) : [];
  const worst =
    sign && ranked.some((cell) => cell.mean !== ranked[0].mean)
      ? [ranked.reduce((a, b) => (sign * b.mean > sign * a.mean ? b : a))]
      : [];

  const columns = columnsFor(variable);
  const parameters = axes.flatMap(sidesOf);
  const about = aboutOf(
    leaf,
    variable,
    at,
    axes.map((axis) => axis.dim),
  );
  const values = (cell) =>
    parameters.map((side) => (side.numbers ?? side.texts)[cell.at[side.axis.dim]]);
  const rows = [
    [...ABOUT, ...parameters.map(nameWithUnits), ...columns],
    ...cells.map((cell) => [...about, ...values(cell), ...columnsOf(cell, columns)]),
  ];
  return {
    cells,
    best,
    worst,
    rows,
    shaded: sides.length > 1 && shadedCells(cells, sign, ...sides),
  };
}

// Return the traces of a heat map for a grid, or of a coloured scatter for points.
function shadedCells(cells, sign, x, y) {
  const means = cells.map((cell) => cell.mean);
  const least = extreme(Math.min, means);
  const isLog = least > 0 && extreme(Math.max, means) > 30 * least;
  const shades = means.map((mean) => (isLog ? Math.log10(mean) : mean));
  const texts = cells.map((c) => `${c.text}<br><b>${withInterval(c)}</b>`);
  const colours = {
    colorscale: "Viridis",
    colorbar: { thickness: 12, outlinewidth: 0, xpad: 4, exponentformat: "e" },
  };
  if (isLog) {
    const [low, high] = [Math.min, Math.max].map((pick) => extreme(pick, shades));
    const ticks = range(5).map((k) =>
      Number((10 ** (low + ((high - low) * (k + 0.5)) / 5)).toPrecision(1)),
    );
    Object.assign(colours.colorbar, {
      tickvals: ticks.map(Math.log10),
      ticktext: ticks.map((tick) => number(tick)),
    });
  }
  const places = (some) => ({
    x: some.map((c) => placeOn(x, c.at)),
    y: some.map((c) => placeOn(y, c.at)),
  });
  const odd = cells.filter((cell) => !isFinite(cell.mean)).slice(0, MOST_MARKS);
  const labels = {
    ...places(odd),
    ...UNLISTED,
    mode: "text",
    text: odd.map((c) => number(c.mean)),
    textfont: { size: 10 },
  };
  if (x.isScattered || y.isScattered) {
    const order = range(cells.length).sort((i, j) => sign * (means[j] - means[i]) || 0);
    const ordered = (values) => order.map((i) => values[i]); // the better on top
    const marker = {
      ...colours,
      color: ordered(shades).map(drawn),
      size: Math.min(14, Math.max(4, 150 / Math.sqrt(cells.length))),
    };
    return [
      {
        ...places(ordered(cells)),
        customdata: order,
        meta: "cells",
        mode: "markers",
        marker,
        showlegend: false,
        ...hovering(ordered(texts)),
      },
      labels,
    ];
  }
  const inRows = (values) =>
    range(y.texts.length).map((j) => values.slice(j * x.texts.length, (j + 1) * x.texts.length));
  return [
    {
      type: "heatmap",
      meta: "cells",
      z: inRows(shades.map(drawn)),
      ...colours,
      ...hovering(inRows(texts)),
    },
    labels,
  ];
}

const MARKERS = {
  best: { symbol: "circle", size: 8, color: "#fff", line: { color: INK, width: 1.2 } },
  worst: { symbol: "x", size: 10, color: "#fff", line: { color: INK, width: 1 } },
  picked: { symbol: "circle-open", size: 18, color: ORANGE, line: { width: 2.5 } },
};

// Return the shapes that outline the picked cell on a heat map.
function outlineOf(sides, at) {
  const [[x0, x1], [y0, y1]] = sides.map((side) =>
    [-1, 1].map((way) => at[side.dim] + way * Math.max(0.5, side.texts.length / 60)),
  );
  return [
    ["#fff", 5],
    [ORANGE, 2.5],
  ].map(([color, width]) => ({ type: "rect", x0, x1, y0, y1, line: { color, width } }));
}

function* mapNotes(leaf, measure, at, { cells, best, worst }, sides) {
  const choice = choiceOf(leaf, measure.variable);
  const edges = choice && entry(choice.edges, at);
  const where = sides.some((side) => !side.axis.chosen) ? " in each setting" : "";
  const seeds = leaf.heldOutSeeds ? ", on the first half of the seeds" : "";
  if (leaf.seeds > 1) yield `Means of all ${leaf.seeds} seeds.`;
  if (best.length) {
    yield `The dot marks the best cell for ${measure.judge}${where}${seeds}.`;
  }
  if (worst.length) yield `The cross marks the worst here, with ${number(worst[0].mean, 4)}.`;
  if (edges) yield capital(edges);
  const tuned = sides
    .filter((side) => side.tuned && !side.units)
    .map((side) => `${side.name} = ${side.tuned}`);
  if (tuned.length) yield `Theory gives ${joined(tuned)}.`;
  for (const axis of leaf.axes.filter((axis) => axis.texts.length < axis.of)) {
    yield `Thinned to fit: ${axis.name} has ${count(axis.texts.length)} of its ${count(axis.of)} values here.`;
  }
}

function mapChart(s) {
  const { focus } = s;
  const at = { ...s.at, [HELD_OUT]: false };
  const measure = measureOf(focus, s.metric?.variable);
  const swept = focus.axes.filter(
    (axis) => axis.texts.length > 1 && measure?.dims.includes(axis.dim),
  );
  const offered = swept
    .filter((axis) => axis.dim !== "rounds" || swept.length > 1)
    .sort((a, b) => b.chosen - a.chosen)
    .flatMap(sidesOf);
  if (!offered.length || !blockOf(measure, at)) return undefined;
  const x = named(offered, "dim", address.get("x")) ?? offered[0];
  const others = offered.filter((side) => side !== x);
  const y =
    address.get("y") === "" ? undefined : (named(others, "dim", address.get("y")) ?? others[0]);
  const sides = y ? [x, y] : [x];
  const axes = [...new Set(sides.map((side) => side.axis))];
  const dims = axes.map((axis) => axis.dim);
  const whose = joined(
    [
      focus.label,
      cellText(focus, at, (axis) => axis.chosen && swept.includes(axis) && !axes.includes(axis)),
    ],
    ": ",
  );
  const chart = {
    title: `Final ${measure.name} of ${whose}`,
    setting: joined([focus.regime, settingText(focus, measure.variable, at, dims)]),
    layout: {
      xaxis: sideLayout(x, 5),
      yaxis: y ? sideLayout(y, 9) : { title: { text: plain(measure.name) }, fixedrange: true },
      hovermode: "closest",
      hoverdistance: y ? 20 : -1,
      dragmode: false,
    },
    hint: "Click to pick a cell.",
    offered,
    x,
    y,
  };
  const key = JSON.stringify([
    focus.path,
    measure.variable,
    x.dim,
    y?.dim,
    focus.axes.map((axis) => axes.includes(axis) || at[axis.dim]),
  ]);
  if (lastPlane.key !== key) lastPlane = { key, ...planeOf(focus, measure, at, axes, sides) };
  const { cells, best, worst, rows, shaded } = lastPlane;
  const marks = (meta, some) => ({
    meta,
    x: some.map((c) => placeOn(x, c.at)),
    y: some.map((c) => (y ? placeOn(y, c.at) : drawn(c.mean))),
    mode: "markers",
    marker: MARKERS[meta],
    cliponaxis: false,
    ...UNLISTED,
  });
  const theory = y ? [] : theoryCurves(cells, false);
  const curves = s.bounds ? theory : [];
  const data =
    shaded ||
    tracesOf(
      cells.map((c) => placeOn(x, c.at)),
      cells,
      focus.label,
      focus.look,
      { isBold: true, curves, isApart: x.axis.isNumbered || !x.ordered },
    );
  if (!y) {
    for (const trace of data.filter((trace) => trace.text)) {
      trace.text = trace.text.map((text, i) => `${cells[i].text}<br>${text}`);
    }
  }
  const isGrid = data[0].type === "heatmap";
  const picked = cells.filter((cell) => dims.every((dim) => cell.at[dim] === at[dim]));
  chart.data = [
    ...data,
    marks("best", best),
    marks("worst", worst),
    marks("picked", isGrid ? [] : picked),
  ];
  chart.layout.shapes = isGrid ? outlineOf(sides, at) : [];
  chart.notes = [
    ...mapNotes(focus, measure, at, lastPlane, sides),
    ...keysOf(data),
    ...undrawnNotes(
      cells.map((cell) => cell.mean),
      "these cells",
      !y && s.logY,
    ),
  ];
  if (!y) scaleY(s, chart);

  // A heat map numbers a point by its row and column.
  const cellAt = ({ pointNumber: n, customdata }) =>
    cells[isGrid ? n[0] * x.texts.length + n[1] : (customdata ?? n)];
  const pick = (point) =>
    axes.map((axis) => [cellKey(focus, axis), axis.texts[cellAt(point).at[axis.dim]]]);
  return { ...chart, rows, pick, hasTheory: theory.length > 0, code: mapCode(s, chart, at, dims) };
}
