// Draws each [data-chart] with uPlot. pages/charts.py describes the data.
"use strict";
(() => {
  const FONT = "11px system-ui, sans-serif";
  const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880].map((minutes) => minutes * 60);
  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const switchedOff = new Set();
  let plots = [];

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

  function draw(element) {
    const chart = JSON.parse(element.dataset.chart);
    const units = [...new Set(chart.lines.map((line) => line.unit))];
    const range = (plot, low, high) => [0, high > 0 ? high * 1.1 : 1];
    const series = chart.lines.map((line) => ({
      label: line.label, scale: line.unit, stroke: colour(line.colour), width: line.dashed ? 1 : 1.75,
      dash: line.dashed ? [5, 4] : undefined, show: !switchedOff.has(line.label),
      // A reading with a gap on each side has no line to show it.
      points: { show: true, size: 4, fill: colour(line.colour), filter: () => lonely(line.values) },
      value: (plot, value, index, at) => write(line.unit, at == null ? line.values.findLast((each) => each != null) : value),
    }));
    const options = {
      width: element.clientWidth - 16, height: element.classList.contains("tall") ? 250 : 160,
      padding: [18, units.length > 1 ? 0 : 24, 0, 0],
      cursor: { y: false, sync: { key: "page", setSeries: false }, drag: { x: false, y: false } },
      legend: { markers: { dash: (plot, index) => (plot.series[index].dash ? "dashed" : "solid") } },
      scales: { x: { range: [chart.start, chart.end] }, ...Object.fromEntries(units.map((unit) => [unit, { range }])) },
      axes: [
        { font: FONT, stroke: colour("soft"), grid: { show: false }, ticks: { show: false }, size: 28, space: element.clientWidth < 480 && !severalDays(chart) ? 44 : 80, incrs: TIME_STEPS, values: clock(chart) },
        ...units.map((unit, index) => axis(unit, unit, index ? 1 : 3)),
      ],
      series: [{ label: "At", value: (plot, at) => (at == null ? "latest" : new Date(at * 1000).toLocaleString()) }, ...series],
      hooks: {
        draw: [(plot) => drawMarks(plot, chart.marks)],
        setSeries: [(plot, index, { show }) => switchedOff[show === false ? "add" : "delete"](plot.series[index]?.label)],
      },
    };
    return new uPlot(options, [chart.times, ...chart.lines.map((line) => line.values)], element);
  }

  const lonely = (values) =>
    values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? [at] : []));

  const severalDays = ({ start, end }) => end - start > 2 * 86400;

  function clock(chart) {
    const parts = severalDays(chart) ? { weekday: "short", hour: "2-digit", minute: "2-digit" } : { timeStyle: "short" };
    return (plot, ticks) => ticks.map((at) => new Date(at * 1000).toLocaleString(undefined, { ...parts, hourCycle: "h23" }));
  }

  function drawAll() {
    plots.forEach((plot) => plot.destroy());
    plots = [...document.querySelectorAll("[data-chart]")].map(draw);
  }

  document.addEventListener("watchbill:drawn", drawAll);
  addEventListener("resize", drawAll);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
})();
