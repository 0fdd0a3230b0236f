// Draws each [data-chart] with uPlot. pages/charts.py describes the data.
"use strict";
(() => {
  const FONT = "11px system-ui, sans-serif";
  const TIME_STEPS = [1, 5, 15, 30, ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880].map((minutes) => minutes * 60)];
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const switchedOff = new Set();
  const classColours = new Map();
  let plots = [];
  // These outlast a refresh, which draws every chart anew.
  let zoom = null; // [from, to]
  let readAt = null; // the time that was last pointed at or tapped

  function seconds(value) {
    const [size, unit] = [[3600, "h"], [60, "m"], [1, "s"]].find(([size]) => value >= (size > 1 ? 2 * size : 1)) ?? [0.001, "ms"];
    return value ? short.format(value / size) + unit : "0";
  }
  const write = (unit, value) => (value == null ? "–" : unit === "seconds" ? seconds(value) : short.format(value));

  function axis(scale, unit, side) {
    const steps = unit === "seconds"
      ? [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400, 86400, 604800, 31536000]
      : undefined;
    return {
      scale, side, size: 50, font: FONT, stroke: colour("soft"), ticks: { show: false }, ...(steps && { incrs: steps }),
      grid: { show: side === 3, stroke: colour("line"), width: 1 },
      values: (plot, ticks) => ticks.map((tick) => write(unit, tick)),
    };
  }

  function drawMarks(plot, marks) {
    const { ctx, bbox } = plot;
    const ratio = devicePixelRatio;
    let written = -Infinity;
    ctx.save();
    ctx.font = `${11 * ratio}px system-ui, sans-serif`;
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    ctx.lineWidth = ratio;
    ctx.setLineDash([2 * ratio, 3 * ratio]);
    for (const mark of marks) {
      const x = plot.valToPos(mark.at, "x", true);
      if (x < bbox.left || x > bbox.left + bbox.width) continue;
      ctx.strokeStyle = ctx.fillStyle = colour(mark.colour);
      ctx.beginPath();
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
      ctx.stroke();
      const half = ctx.measureText(mark.label).width / 2 + 3 * ratio;
      if (x - half > written) {
        ctx.fillText(mark.label, x, bbox.top - 2 * ratio);
        written = x + half;
      }
    }
    ctx.restore();
  }

  // The server colours classes by name, but when one joins the chart another may have to give way. Here none does.
  function keepColours(lines) {
    const wanted = new Map(lines.filter((line) => "job" in line).map((line) => [line.job, line.colour]));
    for (const job of classColours.keys()) if (!wanted.has(job)) classColours.delete(job);
    for (const [job, preferred] of wanted) {
      const used = new Set(classColours.values());
      if (!classColours.has(job)) classColours.set(job, [preferred, ...wanted.values()].find((each) => !used.has(each)));
    }
    for (const line of lines) line.colour = classColours.get(line.job) ?? line.colour;
  }

  function zoomTo(span) {
    zoom = span;
    drawAll();
  }

  function zoomIn() {
    const { min, max } = plots[0].scales.x;
    const times = plots[0].data[0];
    const width = Math.max((max - min) / 3, Math.min(max - min, 4 * (times[1] - times[0] || 60)));
    const from = Math.max(min, Math.min((readAt ?? max) - width / 2, max - width));
    zoomTo([from, from + width]);
  }

  function showReading() {
    for (const plot of plots) {
      const { min, max } = plot.scales.x;
      if (readAt != null && readAt >= min && readAt <= max) plot.setCursor({ left: plot.valToPos(readAt, "x"), top: 1 });
    }
  }

  function listen(plot) {
    const point = (event) => (readAt = plot.posToVal(event.clientX - plot.over.getBoundingClientRect().left, "x"));
    plot.over.addEventListener("pointermove", (event) => event.pointerType === "mouse" && point(event));
    plot.over.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && (readAt = null));
    plot.over.addEventListener("pointerup", (event) => (point(event), showReading()));
    // A tap elsewhere is also a mouse that leaves, at which uPlot forgets the reading.
    plot.over.addEventListener("mouseleave", () => setTimeout(showReading));
    plot.over.addEventListener("dblclick", () => zoomTo(null));
  }

  function selected(plot) {
    const { left, width } = plot.select;
    const span = [left, left + width].map((x) => plot.posToVal(x, "x"));
    if (width > 8 && span[1] - span[0] > 5) setTimeout(zoomTo, 0, span);
  }

  function draw(element, chart) {
    const units = [...new Set(chart.lines.map((line) => line.unit))];
    const range = (plot, low, high) => [0, high > 0 ? high * 1.1 : 1];
    const series = chart.lines.map((line) => ({
      label: line.label, scale: line.unit, stroke: colour(line.colour), width: line.dashed ? 1 : 1.75,
      dash: line.dashed ? [5, 4] : undefined, show: !switchedOff.has(line.label), spanGaps: chart.joined,
      // A reading with a gap on each side has no line to show it.
      points: { show: true, size: 4, fill: colour(line.colour), filter: () => lonely(line.values) },
      value: (plot, value, index, at) => write(line.unit, at == null ? line.values.findLast((each) => each != null) : value),
    }));
    const options = {
      width: element.clientWidth - 16, height: element.classList.contains("tall") ? 250 : 160,
      padding: [18, units.length > 1 ? 0 : 24, 0, 0],
      cursor: { y: false, sync: { key: "page", setSeries: false }, drag: { x: true, y: false, setScale: false } },
      legend: { markers: { dash: (plot, index) => (plot.series[index].dash ? "dashed" : "solid") } },
      scales: { x: { range: zoom ?? [chart.start, chart.end] }, ...Object.fromEntries(units.map((unit) => [unit, { range }])) },
      axes: [
        { font: FONT, stroke: colour("soft"), grid: { show: false }, ticks: { show: false }, size: 28, space: element.clientWidth < 480 && !severalDays(chart) ? 56 : 80, incrs: TIME_STEPS, values: clock(chart) },
        ...units.map((unit, index) => axis(unit, unit, index ? 1 : 3)),
      ],
      series: [{ label: "At", value: (plot, at) => (at == null ? "latest" : new Date(at * 1000).toLocaleString()) }, ...series],
      hooks: {
        draw: [(plot) => drawMarks(plot, chart.marks)],
        ready: [listen, showReading],
        setSelect: [selected],
        setSeries: [(plot, index, { show }) => switchedOff[show === false ? "add" : "delete"](plot.series[index]?.label)],
      },
    };
    return new uPlot(options, [chart.times, ...chart.lines.map((line) => line.values)], element);
  }

  const lonely = (values) =>
    values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));

  const severalDays = ({ start, end }) => end - start > 2 * 86400;

  function clock(chart) {
    const parts = (step) =>
      severalDays(chart) ? { weekday: "short", hour: "2-digit", minute: "2-digit" } : { timeStyle: step < 60 ? "medium" : "short" };
    return (plot, ticks, axis, space, step) =>
      ticks.map((at) => new Date(at * 1000).toLocaleString(undefined, { ...parts(step), hourCycle: "h23" }));
  }

  function drawAll() {
    plots.forEach((plot) => plot.destroy());
    const elements = [...document.querySelectorAll("[data-chart]")];
    const charts = elements.map((element) => JSON.parse(element.dataset.chart));
    keepColours(charts.flatMap((chart) => chart.lines));
    plots = elements.map((element, index) => draw(element, charts[index]));
    if (!plots.length) return;
    document.getElementById("zoom").hidden = false;
    document.getElementById("zoom-in").onclick = zoomIn;
    Object.assign(document.getElementById("zoom-out"), { hidden: !zoom, onclick: () => zoomTo(null) });
  }

  document.addEventListener("watchbill:drawn", drawAll);
  addEventListener("resize", drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
})();
