// Reads a replay's rows, as _replay/page_rows.py packs them, and builds its chart of predictions.
// The dimension `series` of a replay's results counts runs: each series at each quantile level.

const MOST_ROWS_DRAWN = 2000;
const STRETCHES_DRAWN = 500;

const POOLED = "the pooled series together";

const levelCount = () => view.rows.levels.length || 1;
const levelOf = (at) => (at.series ?? 0) % levelCount();

// Return the index of a run's series. Pooled series share a run, so the address tells them apart.
function seriesOf(at) {
  const { series, firstRuns } = view.rows;
  const run = (at.series ?? 0) - levelOf(at);
  const asked = series.indexOf(address.get("series"));
  return firstRuns[asked] === run ? asked : firstRuns.indexOf(run);
}

const tableOf = (variable) =>
  view.rows?.tables.find((table) => Object.hasOwn(table.columns, variable));

function hasRows(variable, at) {
  const starts = tableOf(variable)?.starts;
  const series = starts && seriesOf(at);
  return !!starts && starts[series + 1] > starts[series];
}

function seriesText(variable, at) {
  const { seriesName, series, levels, isPooled } = view.rows;
  const isOfAll = isPooled && !hasRows(variable, at);
  const level = levels.length && variable !== "prediction" && `quantile = ${levels[levelOf(at)]}`;
  return joined([
    seriesName && (isOfAll ? POOLED : `${seriesName} = ${series[seriesOf(at)]}`),
    level,
  ]);
}

function rowTimes(variable, at) {
  const { starts, x } = tableOf(variable);
  const series = seriesOf(at);
  return range(starts[series + 1] - starts[series]).map((i) =>
    entry(x, { row: starts[series] + i }),
  );
}

// Return the rows within a zoom as points. If they are too many, each point stands for a stretch of
// `rows` rows and lies at the last. It has their least and greatest value, or a total's last value.
function rowsOf(leaf, variable, at, zoom) {
  const { starts, columns } = tableOf(variable);
  const { low, high = low } = columns[variable];
  const series = seriesOf(at);
  const times = rowTimes(variable, at);
  const [first, last] = windowOf(zoom, times);
  const held = last - first + 1;
  const step = held > MOST_ROWS_DRAWN ? Math.ceil(held / STRETCHES_DRAWN) : 1;
  const rows = (step * view.rows.counts[series]) / times.length;
  const here = {
    forecaster: view.rows.forecasters.indexOf(leaf.label),
    level: at.level ?? levelOf(at),
    expert: at.expert,
  };
  return range(Math.ceil(held / step)).map((k) => {
    const stretch = range(Math.min(step, held - k * step)).map((i) => first + k * step + i);
    const values = (array) =>
      stretch.map((i) => entry(array, Object.assign(here, { row: starts[series] + i })));
    const point = {
      x: times[stretch.at(-1)],
      round: stretch.at(-1) + 1,
      rows,
      mean: values(low).at(-1),
    };
    if (rows === 1 || variable === "gain") return point;
    const [least, greatest] = [extreme(Math.min, values(low)), extreme(Math.max, values(high))].map(
      (end) => (isFinite(end) ? end : NaN),
    );
    return { ...point, mean: greatest, low: least, high: greatest, isEnvelope: true };
  });
}

// Yield notes on any of the series' rows that a replay's chart does not show.
function* rowsNotes(s, variable, points) {
  if (!view.replay) return;
  const { rows = 1, isEnvelope } = points[0] ?? {};
  const files = variable === "weights" ? "weights.csv" : "predictions.csv";
  if (hasRows(variable, s.at)) {
    const held = rowTimes(variable, s.at).length;
    const all = view.rows.counts[seriesOf(s.at)];
    if (rows > 1) {
      yield `Each point stands for about ${count(Math.round(rows))} rows, and shows ${isEnvelope ? "their least and greatest value" : "the total at the last"}.`;
    }
    if (rows > all / held) yield "A closer zoom shows more.";
    if (held < all && isEnvelope) {
      yield `The page has no room for all ${count(all)} rows, which are in ${files}.`;
    }
  } else if (!hasCurve(s.focus, variable, s.at)) {
    if (view.rows?.counts[seriesOf(s.at)] === 0) yield "This series has no scored row.";
    else if (tableOf(variable)) yield `The page has no rows for this series. See ${files}.`;
  } else {
    const block = blockOf(measureOf(s.focus, variable), s.at);
    const held = timesOf(s.focus, variable, s.at).length;
    const all = block.arrays.length ? entry(block.arrays.length, s.at) : s.focus.rounds;
    if (held < all) yield `The results hold ${count(held)} evenly spaced rows of ${count(all)}.`;
  }
}

// Return the menus of the series and of the quantile level, which together pick a run.
function runMenus(s) {
  const { seriesName, series, firstRuns, levels } = view.rows;
  const runs = named(s.focus.axes, "dim", "series")?.texts;
  const [shown, level] = [seriesOf(s.at), levelOf(s.at)];
  const listed = series.filter((_, i) => !runs || firstRuns[i] < runs.length);
  const pick = (i, j) =>
    change(["series", series[i]], ["at.series", runs?.[firstRuns[i] + j] ?? null]);
  return [
    menu(
      seriesName,
      "series",
      listed.map((name) => [name, name]),
      series[shown],
      (name) => pick(series.indexOf(name), level),
    ),
    menu(
      "quantile",
      "quantile",
      levels.map((text) => [text, text]),
      levels[level],
      (text) => pick(shown, levels.indexOf(text)),
    ),
  ];
}

function outcomeTraces(x, points) {
  if (points[0]?.isEnvelope) return envelopeOf(x, points, "outcome", INK, true);
  const marker = { color: INK, size: points.length > 200 ? 3 : 5 };
  return [
    {
      x,
      y: points.map((p) => drawn(p.mean)),
      name: "outcome",
      meta: "outcome",
      mode: "markers",
      marker,
      ...hovering(points.map((p) => `outcome: <b>${number(p.mean)}</b>`)),
    },
  ];
}

// Return the selected forecaster's quantiles as bands, pairing the levels from the outside in.
function fanOf(s, x) {
  const { levels, coverage, forecasters, counts } = view.rows;
  const color = colourOf(s.focus.look);
  const series = seriesOf(s.at);
  const quantiles = levels.map((_, level) =>
    pointsOf(s.focus, "prediction", { ...s.at, level }, s),
  );
  const bands = range(Math.floor(levels.length / 2));
  const opposite = (band) => levels.length - 1 - band;
  const shade = Math.round(255 * Math.min(0.25, 0.8 / bands.length))
    .toString(16)
    .padStart(2, "0");
  const ends = (level, end) => quantiles[level].map((p) => p[end] ?? p.mean);
  const areas = bands.map((band) =>
    areaOf(x, ends(band, "low"), ends(opposite(band), "high"), {
      name: `${levels[band]} to ${levels[opposite(band)]}`,
      meta: "fan",
      line: { width: 0 },
      fillcolor: color + shade,
    }),
  );
  const middle =
    levels.length % 2
      ? tracesOf(x, quantiles[bands.length], `quantile ${levels[bands.length]}`, s.focus.look, {
          isBold: true,
        })
      : [];
  const texts = x.map((_, i) =>
    bands
      .map(
        (band) =>
          `${areas[band].name}: <b>${number(ends(band, "low")[i])} to ${number(ends(opposite(band), "high")[i])}</b>`,
      )
      .join("<br>"),
  );
  const readings = bands.length
    ? [
        {
          x,
          y: ends(0, "low").map(drawn),
          mode: "lines",
          line: { width: 0 },
          showlegend: false,
          ...hovering(texts),
        },
      ]
    : [];
  const percent = (share) => `${number(100 * share, 3)}%`;
  const covered = (band) =>
    percent(entry(coverage, { series, forecaster: forecasters.indexOf(s.focus.label), band }));
  const shares = bands.map(
    (band) =>
      `the ${percent(levels[opposite(band)] - levels[band])} band (${areas[band].name}) holds ${covered(band)}`,
  );
  return {
    title: `Outcomes and the quantiles of ${s.focus.label}`,
    data: [...areas, ...readings, ...middle],
    notes: [
      `Of all ${count(counts[series])} outcomes, ${joined(shares) || `${covered(0)} are at or below the quantile`}.`,
    ],
    columns: quantiles.map((points, level) => [`quantile ${levels[level]}`, points]),
  };
}

function predictionLines(s) {
  const curves = curvesOf(
    s,
    "prediction",
    s.lines.filter((line) => !line.isPin),
  );
  return {
    title: "Outcomes and predictions",
    data: curves.flatMap(tracesOfCurve),
    notes: [],
    columns: curves.map(({ name, points }) => [name, points]),
  };
}

function predictionsChart(s) {
  if (!view.replay || !measureOf(s.focus, "prediction")) return undefined;
  const { focus, at } = s;
  const isHeld = hasRows("outcome", at);
  const isFan = isHeld && view.rows.levels.length > 0;
  const outcomes = isHeld
    ? pointsOf(focus, "outcome", at, s)
    : pointsOf(focus, "prediction", at, s).map((p) => ({ x: p.x, mean: p.outcome }));
  const x = xs(focus, outcomes);
  const { title, data, notes, columns } = isFan ? fanOf(s, x) : predictionLines(s);
  const about = aboutOf(focus, "prediction", at, []).with(
    ABOUT.indexOf("forecaster"),
    isFan ? focus.label : "",
  );
  return {
    title,
    setting: shownSetting(s, "prediction"),
    data: [...data, ...outcomeTraces(x, outcomes)],
    layout: overTime(s, view.rows?.outcome ?? "prediction"),
    notes: [
      outcomes.length &&
        (outcomes[0].isEnvelope ? "The outcomes are in grey." : "Dots are the outcomes."),
      ...notes,
      ...rowsNotes(s, "prediction", outcomes),
    ],
    hint: "Drag across a chart to zoom.",
    rows: outcomes.length ? wideRows(s, about, [["outcome", outcomes], ...columns]) : [],
    code: [],
  };
}
