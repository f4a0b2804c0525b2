// Builds the charts against time: the metric's curves and the weights. traces.js gives their form.

const MOST_LINES = 10; // more weights are drawn as an image

const hasCurve = (leaf, variable, at) =>
  hasRows(variable, at) || !!blockOf(measureOf(leaf, variable), at);
const shownSetting = (s, variable) =>
  joined([s.regime.name, settingText(s.focus, variable, s.at, ["rounds"])]);

function reasonOf(leaf, variable, at) {
  const stored = measureOf(leaf, variable)?.reason ?? "";
  if (stored || !THEORY[variable]) return stored;
  return (
    theoryBlockOf(leaf, at)?.reasons[THEORY[variable].bound] ??
    "the page has theory only for the best cells of so large a sweep, but the Python below draws it"
  );
}

// Return each visible line that has the variable, with its points and its curves of theory.
function curvesOf(s, variable, lines) {
  const shown = lines.filter(({ leaf, at, isHidden }) => !isHidden && hasCurve(leaf, variable, at));
  return shown.map((line) => {
    const points = pointsOf(line.leaf, variable, line.at, s);
    const isBold = line.leaf === s.focus && !line.isPin;
    const theory =
      variable === "excess_risk"
        ? theoryCurves(points, shown.length === 1)
        : isBold || line.isPin
          ? known(points, ["bound"])
          : [];
    return {
      ...line,
      name: lineName(s, line),
      points,
      isBold,
      theory,
      curves: s.bounds ? theory : [],
    };
  });
}

const tracesOfCurve = (curve) =>
  tracesOf(xs(curve.leaf, curve.points), curve.points, curve.name, curve.look, curve);

// Return a note on which seeds the curves average.
function seedsNote(s, curves) {
  const { seeds, heldOutSeeds } = s.focus;
  if (!curves.some(({ at }) => at[HELD_OUT])) {
    return seeds > 1 && `Means of ${seeds} seeds, with their 95% interval.`;
  }
  const picked = curves.some(({ at }) => !at[HELD_OUT])
    ? ` A cell that you picked has all ${seeds}.`
    : "";
  return `Means of the ${heldOutSeeds} seeds that did not choose the best cells, with their 95% interval.${picked}`;
}

function* notesOnCurve(s, { leaf, at, name, points, isBold, theory, curves }) {
  const { variable } = s.metric;
  const { holds: promise } = measureOf(leaf, variable);
  yield* thinningNotes(leaf, variable, at, name);
  yield* undrawnNotes(
    points.map((p) => p.mean),
    name,
    s.logY,
  );
  if (points.some((p) => p.isFragile)) yield `In places a few seeds carry the mean of ${name}.`;
  if (isBold && curves.includes("bound") && !blockOf(measureOf(leaf, variable), at).arrays.bound) {
    yield "The bound is on the mean.";
  } else if (isBold && curves.includes("bound") && promise !== "on every run") {
    yield `The bound holds ${promise}.`;
  }
  if (variable === "excess_risk" && s.bounds && !theory.length) {
    yield `${name} has no curve, as ${reasonOf(leaf, variable, at)}.`;
  }
}

// End a log axis just below the reliable means, and let anything far lower run off the bottom.
function cropBelow(chart, curves) {
  const values = curves.flatMap(({ points, curves: kinds }) => [
    ...points.filter((p) => !p.isFragile || !kinds.length).flatMap((p) => [p.mean, p.high]),
    ...kinds.filter((kind) => kind !== "noise_free").flatMap((kind) => points.map((p) => p[kind])),
  ]);
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const [low, high] = [Math.min, Math.max].map((pick) => extreme(pick, logs));
  const margin = 0.05 * (high - low) + 0.05;
  if (logs.length) chart.layout.yaxis.range = [low - margin, high + margin];
}

function curvesChart(s) {
  if (!s.metric) return undefined;
  const { variable, name } = s.metric;
  const curves = curvesOf(s, variable, s.lines);
  const columns = columnsFor(variable);
  const chart = {
    title: capital(name),
    setting: shownSetting(s, variable),
    data: curves.flatMap(tracesOfCurve),
    layout: overTime(s, name),
    hasTheory: curves.some(({ theory }) => theory.length),
  };
  chart.rows = [
    [...ABOUT, xName(s), ...columns],
    ...curves.flatMap(({ leaf, at, points }) => {
      const about = aboutOf(leaf, variable, at, ["rounds"]);
      return points.map((p) => [...about, xText(leaf, p.x), ...columnsOf(p, columns)]);
    }),
  ];
  const lacking = s.lines.filter(
    ({ leaf, at, isHidden }) => !isHidden && !hasCurve(leaf, variable, at),
  );
  chart.notes = [
    seedsNote(s, curves),
    !s.focus.heldOutSeeds &&
      s.focus.axes.some((axis) => axis.chosen && axis.texts.length > 1) &&
      "The best cell is chosen in hindsight.",
    ...keysOf(chart.data),
    chart.layout.shapes.length && "Dotted uprights are the switches.",
    chart.layout.shapes.length === MOST_MARKS && `Only the first ${MOST_MARKS} are drawn.`,
    view.replay &&
      variable === "gain" &&
      "The plain average's total loss less each forecaster's. Higher is better.",
    ...rowsNotes(s, variable, curves[0]?.points ?? []),
    ...lacking.map((line) => `${lineName(s, line)} has no ${name} here.`),
    ...curves.flatMap((curve) => [...notesOnCurve(s, curve)]),
  ];
  if (variable === "excess_risk" && s.logY) cropBelow(chart, curves);
  scaleY(s, chart);
  return { ...chart, code: curvesCode(s, chart, curves) };
}

function vectorImage(s, names, curves) {
  const z = curves.map((points) => points.map((p) => drawn(p.isEnvelope ? p.high : p.mean)));
  const isSigned = z.some((row) => row.some((value) => value < 0));
  const shades = isSigned
    ? { colorscale: "RdBu", zmid: 0 }
    : {
        colorscale: [
          [0, "#f7fbff"],
          [0.35, "#6baed6"],
          [1, "#08306b"],
        ],
      };
  const text = curves.map((points, i) =>
    points.map((p) => `${plain(names[i])}, ${xText(s.focus, p.x)}: <b>${withInterval(p)}</b>`),
  );
  return {
    type: "heatmap",
    meta: "cells",
    x: xs(s.focus, curves[0]),
    z,
    ...shades,
    ...hovering(text),
    colorbar: { thickness: 12, outlinewidth: 0 },
  };
}

// Chart the weights, or another variable with an entry for each expert or coordinate.
function vectorChart(s) {
  const { focus, at, vector: measure } = s;
  if (!measure) return undefined;
  const { variable, vector: dim } = measure;
  const whose = lineName(s, { leaf: focus, at });
  const chart = {
    title: `${capital(measure.name)} of ${whose}`,
    setting: shownSetting(s, variable),
    data: [],
    layout: overTime(s, measure.name),
    rows: [],
    key: [],
  };
  if (!hasCurve(focus, variable, at)) {
    const notes = view.rows
      ? [...rowsNotes(s, variable, [])]
      : [`Thinned to fit: the page has ${measure.name} only for a few cells, such as the best.`];
    return { ...chart, notes, code: vectorCode(s, [], []) };
  }
  const entries = hasRows(variable, at) ? view.rows.experts : blockOf(measure, at).entries;
  const names = entries.map((name) => (/^\d+$/.test(name) ? `${dim} ${name}` : name));
  const curves = names.map((_, i) => pointsOf(focus, variable, { ...at, [dim]: i }, s));
  const isEnvelope = curves[0][0]?.isEnvelope;
  chart.notes = [
    focus.seeds > 1 && `Means of ${seedsOf(focus, at)}${at[HELD_OUT] ? " held-out" : ""} seeds.`,
    ...thinningNotes(focus, variable, at, whose),
    ...rowsNotes(s, variable, curves[0]),
    entries.length < measure.entries &&
      `Thinned to fit: these are the ${entries.length} largest of ${measure.entries}.`,
    ...undrawnNotes(
      curves.flat().map((p) => p.mean),
      measure.name,
      false,
    ),
  ];
  let shown = range(names.length);
  if (names.length <= MOST_LINES) {
    chart.key = names.map((name, look) => ({
      id: `/${name}`,
      name,
      look,
      isHidden: address.getAll("hide").includes(`/${name}`),
    }));
    shown = shown.filter((i) => !chart.key[i].isHidden);
    chart.data = shown.flatMap((i) =>
      tracesOf(xs(focus, curves[i]), curves[i], names[i], i, { isFilled: true }),
    );
  } else {
    chart.data = [vectorImage(s, names, curves)];
    chart.notes.push(isEnvelope && "The shade is the greatest.");
    Object.assign(chart.layout, {
      hovermode: "closest",
      yaxis: evenAxis({ texts: entries, name: dim }, 14),
    });
  }
  chart.rows = wideRows(
    s,
    aboutOf(focus, variable, at, ["rounds"]),
    shown.map((i) => [names[i], curves[i]]),
  );
  return {
    ...chart,
    code: vectorCode(s, curves[0], shown.length < names.length ? shown.map((i) => entries[i]) : []),
  };
}
