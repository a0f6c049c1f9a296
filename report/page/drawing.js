// The pictures of the report. Text reaches the page only as text nodes, never as markup.
"use strict";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(2).filter((child) => child !== null));
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function shorten(text, length) {
  return text.length > length ? text.slice(0, length - 1) + "…" : text;
}

function swatch(colour, label) {
  return html("span", {}, html("i", { class: "cell", style: `background: ${colour}` }), label);
}

// The graph, from top to bottom.

const NODE = { height: 38, rowHeight: 62, gap: 14, letterWidth: 7.3, maxLetters: 52 };

// An op goes one row below its lowest operand, and an input just above its first reader.
function assignRows(nodes) {
  const rows = [];
  for (const node of nodes) {
    rows.push(node.input ? 0 : 1 + Math.max(0, ...node.operands.map((operand) => rows[operand])));
  }
  nodes.forEach((node, index) => {
    const readers = rows.filter((_, i) => !nodes[i].input && nodes[i].operands.includes(index));
    if (node.input && readers.length) rows[index] = Math.min(...readers) - 1;
  });
  const top = Math.min(...rows);
  return rows.map((row) => row - top);
}

function placeNodes(nodes) {
  const rows = assignRows(nodes);
  const rowWidths = [];
  const boxes = nodes.map((node, index) => {
    const label = shorten(node.label, NODE.maxLetters);
    const note = [node.type, node.returned && "returned", node.mark].filter(Boolean).join(" · ");
    const width = 20 + NODE.letterWidth * Math.max(label.length, 0.92 * note.length);
    const row = rows[index];
    const x = rowWidths[row] ?? NODE.gap;
    rowWidths[row] = x + width + NODE.gap;
    return { node, label, note, row, x, y: 2 + row * NODE.rowHeight, width };
  });
  const width = Math.max(...rowWidths.filter(Boolean));
  for (const box of boxes) box.x += (width - rowWidths[box.row]) / 2;
  return { boxes, width, height: (rowWidths.length - 1) * NODE.rowHeight + NODE.height + 4 };
}

function drawEdge(from, to) {
  const [x1, y1, x2, y2] = [from.x + from.width / 2, from.y + NODE.height, to.x + to.width / 2, to.y];
  // An edge that skips rows goes round the left, so that the boxes between do not hide it.
  const path = to.row - from.row > 1
    ? `M${from.x},${y1 - 10} C0,${y1} 0,${y2} ${to.x},${y2 + 10}`
    : `M${x1},${y1} C${x1},${y1 + 14} ${x2},${y2 - 14} ${x2},${y2}`;
  return svg("path", { class: "edge", d: path });
}

function drawNode({ node, label, note, x, y, width }) {
  const classes = ["node", node.input && "input", node.mark && "marked"].filter(Boolean);
  return svg("g", { class: classes.join(" "), transform: `translate(${x},${y})` },
    svg("title", {}, node.label),
    svg("rect", { width, height: NODE.height, rx: 6 }),
    svg("text", { x: 10, y: 16 }, label),
    svg("text", { x: 10, y: 31, class: "quiet" }, note));
}

function drawGraph(nodes) {
  const { boxes, width, height } = placeNodes(nodes);
  const edges = boxes.map((box) => box.node.operands.map((from) => drawEdge(boxes[from], box)));
  const style = `width: 100%; max-width: ${width}px; min-width: ${0.7 * width}px`;
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, style, class: "graph", role: "img", "aria-label": "The graph" },
    edges, boxes.map(drawNode));
}

// One element's results on a number line. What is not finite has a place of its own at the ends.

const LINE = { width: 480, left: 90, right: 350, y: 34, "-inf": 30, inf: 400, nan: 450 };
const NAMED_NUMBERS = { inf: Infinity, "-inf": -Infinity, true: 1, false: 0 };

function toNumber(text) {
  return NAMED_NUMBERS[text.toLowerCase()] ?? (text === "" ? NaN : Number(text));
}

// "[1, 2] or nan" gives [[1, 2], [NaN, NaN]].
function parseEnvelope(text) {
  if (text === "anything") return [[-Infinity, NaN]];
  const parts = text.match(/\[[^\]]*\]|-?inf|nan|true|false|-?\d[\d.e+-]*/gi) ?? [];
  return parts.map((part) => {
    const ends = part.replace(/[[\] ]/g, "").split(",").map(toNumber);
    return [ends[0], ends.at(-1)];
  });
}

function lineScale(values) {
  const finite = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const place = (value) => {
    if (Number.isNaN(value)) return LINE.nan;
    if (!Number.isFinite(value)) return LINE[value > 0 ? "inf" : "-inf"];
    // Halved, because the span of two doubles can overflow.
    const share = (value / 2 - low / 2) / (high / 2 - low / 2);
    return LINE.left + (LINE.right - LINE.left) * (Number.isFinite(share) ? share : 0.5);
  };
  const ends = finite.length ? [...new Set([low, high])] : [];
  return { place, ends };
}

function drawElement(element) {
  const [eager, fused, reference] = [element.eager, element.fused, element.reference].map(toNumber);
  const parts = parseEnvelope(element.envelope);
  const { place, ends } = lineScale([eager, fused, reference, ...parts.flat()]);
  const y = LINE.y;
  const tick = (x, text, anchor = "middle") =>
    svg("text", { x, y: y + 30, class: "quiet", "text-anchor": anchor }, text);
  const anchors = ends.length > 1 ? ["start", "end"] : [];
  const marker = (side, value, direction) => svg("path",
    { class: side, d: `M${place(value)},${y + 2 * direction} l-6,${13 * direction} h12 z` },
    svg("title", {}, `${side}: ${element[side]}`));
  return svg("svg", { viewBox: `0 0 ${LINE.width} 72`, class: "fluid element", role: "img" },
    svg("text", { x: 0, y: 12 }, element.tensor + element.index),
    svg("path", { class: "axis", d: `M${LINE.left - 20},${y} H${LINE.right + 20}` }),
    ["-inf", "inf", "nan"].map((name) => [
      svg("path", { class: "axis", d: `M${LINE[name] - 12},${y} h24` }), tick(LINE[name], name)]),
    ends.map((end, i) => tick(place(end), String(Number(end.toPrecision(9))), anchors[i])),
    parts.map(([low, high]) => svg("rect",
      { class: "envelope", x: place(low) - 6, y: y - 7, height: 14, rx: 4,
        width: Math.abs(place(high) - place(low)) + 12 })),
    element.reference ? svg("path", { class: "reference", d: `M${place(reference)},${y - 9} v18` }) : null,
    marker("eager", eager, -1), marker("fused", fused, 1));
}

function drawElements(worst) {
  return [
    html("div", { class: "legend" },
      swatch("var(--eager)", "eager"), swatch("var(--fused)", "fused"),
      swatch("var(--ink)", "reference"), swatch("var(--envelope)", "what arithmetic allows")),
    worst.slice(0, 2).map(drawElement),
  ];
}

// A square for each element of a result, so that a pattern (a tail, a row) shows.
function drawStrip(result) {
  const [eager, fused] = [result.eager ?? [], result.fused ?? []];
  const differing = eager.filter((value, i) => value !== fused[i]).length;
  if (!differing || eager.length < 2) return [];
  const cells = eager.map((value, i) => html("i", {
    class: value === fused[i] ? "cell" : "cell fault",
    title: `element ${i}: eager ${value}, fused ${fused[i] ?? "none"}`,
  }));
  return [
    html("div", { class: "legend" }, `${result.name}: ${differing} of the ${eager.length} elements shown differ`),
    html("div", { class: "strip" }, cells),
  ];
}

// Eager's distance from float64 after each layer of an audited model, on a scale of powers of ten.

const LAYERS = { width: 520, left: 230, right: 455, rowHeight: 16, maxLetters: 30 };

function drawLayers(layers) {
  const powers = layers.map(({ error }) => Math.min(Math.log10(error), 1));
  const least = Math.floor(Math.min(...powers)) - 1;
  const length = (power) => ((LAYERS.right - LAYERS.left) * (power - least)) / (Math.max(...powers) - least);
  const gains = powers.map((power, i) => (i ? power - powers[i - 1] : -Infinity));
  const steepest = gains.indexOf(Math.max(...gains));
  const rows = layers.map(({ module, error }, i) => svg("g", {
    class: i === steepest ? "layer steepest" : "layer", transform: `translate(0,${i * LAYERS.rowHeight})`,
  },
    svg("title", {}, module),
    svg("text", { x: LAYERS.left - 6, y: 12, "text-anchor": "end" }, module.slice(-LAYERS.maxLetters)),
    svg("rect", { x: LAYERS.left, y: 2, width: length(powers[i]), height: LAYERS.rowHeight - 4 }),
    svg("text", { class: "quiet", x: LAYERS.left + length(powers[i]) + 6, y: 12 }, error.toExponential(1))));
  return svg("svg", {
    viewBox: `0 0 ${LAYERS.width} ${layers.length * LAYERS.rowHeight}`, class: "fluid", role: "img",
    "aria-label": "distance from float64 by layer",
  }, rows);
}

// A figure against the time into each campaign.

const PLOT = { width: 520, height: 190, left: 52, right: 500, top: 10, bottom: 164 };
const SERIES_COLOURS = ["eager", "fused", "reached", "crash", "unexplained", "unstable"];

function seriesColour(index) {
  return `var(--${SERIES_COLOURS[index % SERIES_COLOURS.length]})`;
}

function durationText(seconds) {
  if (seconds >= 7200) return `${+(seconds / 3600).toFixed(1)} h`;
  return seconds >= 120 ? `${+(seconds / 60).toFixed(1)} min` : `${+seconds.toFixed(1)} s`;
}

function drawPlot(campaigns, figure) {
  const largest = (key) => campaigns.reduce((most, { samples }) =>
    samples.reduce((inner, sample) => Math.max(inner, sample[key] ?? 0), most), 1);
  const [seconds, top] = [largest("seconds"), 2 * Math.ceil(largest(figure) / 2)];
  const x = (value) => PLOT.left + ((PLOT.right - PLOT.left) * value) / seconds;
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * value) / top;
  const grid = [0, 0.5, 1].map((share) => [
    svg("path", { class: "axis", d: `M${PLOT.left},${y(share * top)} H${PLOT.right}` }),
    svg("text", { class: "quiet", x: PLOT.left - 6, y: y(share * top) + 4, "text-anchor": "end" },
      String(share * top)),
    svg("text", { class: "quiet", x: x(share * seconds), y: PLOT.bottom + 18, "text-anchor": share < 1 ? "middle" : "end" },
      durationText(share * seconds)),
  ]);
  const lines = campaigns.map(({ samples }, index) => svg("polyline", {
    class: "series",
    style: `stroke: ${seriesColour(index)}`,
    points: [samples[0], ...samples].map((sample) => `${x(sample.seconds)},${y(sample[figure] ?? 0)}`).join(" "),
  }));
  return html("div", {}, html("h3", {}, figure),
    svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, class: "fluid", role: "img", "aria-label": `${figure} over time` },
      grid, lines));
}
