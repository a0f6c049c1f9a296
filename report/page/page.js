// The report's list, details and map, from the data that report/html.c puts in the page.
"use strict";

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const VERDICTS = ["miscompile", "crash", "eager-fault", "unstable", "unexplained"];
const FAULTS = VERDICTS.slice(0, 3);
const PAGE_SIZE = 100;
const LEGEND_SIZE = 12;

const ORDERS = {
  rank: () => 0,
  hits: (a, b) => b.hits - a.hits,
  newest: (a, b) => b.first_seen.localeCompare(a.first_seen),
  size: (a, b) => a.ops.length - b.ops.length || a.elements - b.elements,
  title: (a, b) => a.title.localeCompare(b.title),
};

const statusOf = (finding) => (finding.known && finding.status === "new" ? "known" : finding.status);

// For each drop-down, the values that a finding has.
const FILTERS = {
  verdict: (finding) => [finding.verdict],
  status: (finding) => [statusOf(finding)],
  target: (finding) => [finding.target],
  dtype: (finding) => finding.dtypes,
};

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Any other scheme could run code.
function linkTo(address) {
  return /^https?:\/\//.test(address) ? html("a", { href: address, rel: "noreferrer" }, address) : address;
}

function table(rows, keys) {
  const used = keys.filter((key) => rows.some((row) => row[key]));
  return html("div", { class: "scroll" }, html("table", {},
    html("tr", {}, used.map((key) => html("th", {}, key))),
    rows.map((row) => html("tr", {}, used.map((key) => html("td", {}, String(row[key])))))));
}

function tableSection(heading, rows, keys) {
  return rows.length ? [html("h3", {}, heading), table(rows, keys)] : [];
}

function copyable(heading, text) {
  if (!text) return [];
  const block = html("pre", {}, text);
  const button = html("button", { class: "copy" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: press Ctrl+C";
    }
  };
  return [html("h3", {}, heading, button), block];
}

function facts(finding) {
  const entries = {
    id: finding.id,
    cause: finding.cause,
    symptom: finding.symptom,
    mechanism: finding.mechanism,
    nearer: finding.nearer,
    evidence: finding.from_band && "the framework's float64 run, weaker than an envelope",
    flaky: finding.failures < finding.runs && `showed in ${finding.failures} of ${finding.runs} runs`,
    "known as": linkTo(finding.known),
    link: linkTo(finding.link),
    "duplicate of": finding.duplicate_of,
    note: finding.note,
    seen: `${finding.first_seen} to ${finding.last_seen}`,
    device: finding.device,
    versions: finding.versions,
  };
  return html("dl", {}, Object.entries(entries).filter(([, value]) => value)
    .map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

function findingBody(finding) {
  const graph = finding.nodes.length
    ? [html("h3", {}, "Graph"), html("div", { class: "scroll" }, drawGraph(finding.nodes))] : [];
  const results = finding.worst.length
    ? [html("h3", {}, "Results"), drawElements(finding.worst), ...finding.results.map(drawStrip),
       table(finding.worst, ["tensor", "index", "eager", "fused", "reference", "envelope"])] : [];
  const inexact = finding.layers.filter(({ error }) => error > 0);
  const layers = inexact.length ? [html("h3", {}, "Eager's distance from float64, by layer"), drawLayers(inexact)] : [];
  return html("div", { class: "body" },
    html("p", { class: "advice" }, finding.advice),
    html("p", {}, finding.summary),
    html("div", { class: "pair" },
      html("div", {}, graph, layers, html("h3", {}, "Facts"), facts(finding)),
      html("div", {}, ...results, copyable("Message", finding.message), copyable("Graph text", finding.graph))),
    copyable("Script", finding.script),
    tableSection(`Variants (${finding.repros})`, finding.repros > 1 ? finding.variants : [], ["id", "ops", "elements", "title"]),
    tableSection("Rechecks", finding.rechecks, ["time", "outcome", "target", "versions"]),
    tableSection("History", finding.history, ["time", "command", "status", "link", "note"]));
}

// The body is drawn on the first opening, so that a long list stays quick.
function findingRow(finding) {
  const row = html("details", { class: "finding", "data-verdict": finding.verdict, "data-id": finding.id },
    html("summary", {},
      html("code", { class: "quiet" }, finding.id.slice(0, 8)),
      html("span", { class: "verdict" }, finding.verdict),
      html("span", { class: "title" }, finding.title),
      html("span", { class: "status" }, statusOf(finding)),
      html("span", { class: "quiet" }, finding.target),
      html("span", { class: "hits quiet" }, counted(finding.hits, "hit"))));
  row.ontoggle = () => {
    if (row.open && row.children.length === 1) row.append(findingBody(finding));
  };
  return row;
}

function searchText(finding) {
  const { id, title, verdict, symptom, cause, summary, message, known, ops, dtypes } = finding;
  const notes = finding.history.map((entry) => entry.note);
  return [id, title, verdict, symptom, cause, summary, message, known, ops, dtypes, notes].join(" ").toLowerCase();
}

function matchingFindings() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const chosen = Object.entries(FILTERS).filter(([id]) => byId(id).value);
  return DATA.findings
    .filter((finding) => chosen.every(([id, values]) => values(finding).includes(byId(id).value)))
    .filter((finding) => words.every((word) => (finding.text ??= searchText(finding)).includes(word)))
    .sort(ORDERS[byId("sort").value]);
}

function showFindings() {
  const matching = matchingFindings();
  const list = byId("findings");
  byId("more").onclick = () => {
    const start = list.children.length;
    list.append(...matching.slice(start, start + PAGE_SIZE).map(findingRow));
    byId("more").hidden = list.children.length === matching.length;
  };
  list.replaceChildren();
  byId("more").onclick();
  byId("count").textContent = `${matching.length} of ${DATA.findings.length}`;
}

// report.html#3fa9 opens that finding.
function openLinkedFinding() {
  const prefix = location.hash.slice(1);
  const index = prefix ? DATA.findings.findIndex((finding) => finding.id.startsWith(prefix)) : -1;
  if (index < 0) return;
  const { id } = DATA.findings[index];
  const findRow = () => [...byId("findings").children].find((row) => row.dataset.id === id);
  if (!findRow()) {
    byId("search").value = id;
    showFindings();
  }
  findRow()?.setAttribute("open", "");
  findRow()?.scrollIntoView({ block: "nearest" });
}

function showHeader() {
  const total = (key) => DATA.campaigns.reduce((sum, { samples }) => sum + (samples.at(-1)?.[key] ?? 0), 0);
  byId("database").textContent = DATA.database;
  byId("overview").textContent = [
    counted(DATA.campaigns.length, "campaign"), durationText(total("seconds")),
    counted(total("graphs"), "graph"), counted(total("cases"), "case"), `unfuse ${DATA.version}`,
  ].join(" · ");
  for (const verdict of VERDICTS) {
    const count = DATA.findings.filter((finding) => finding.verdict === verdict).length;
    const button = html("button", { "data-verdict": verdict }, html("b", {}, String(count)), verdict);
    button.disabled = count === 0;
    button.onclick = () => {
      byId("verdict").value = byId("verdict").value === verdict ? "" : verdict;
      showFindings();
    };
    byId("tallies").append(button);
  }
}

function showControls() {
  for (const [id, values] of Object.entries(FILTERS)) {
    const choices = [...new Set(DATA.findings.flatMap(values))].sort();
    byId(id).append(...choices.map((value) => html("option", { value }, value)));
  }
  byId("controls").oninput = showFindings;
}

function showPlots() {
  const campaigns = DATA.campaigns.filter(({ samples }) => samples.length).reverse();
  if (!campaigns.length) {
    byId("plots").append(html("p", { class: "quiet" }, "No campaign has stored its figures yet."));
    return;
  }
  byId("plots").append(drawPlot(campaigns, "findings"), drawPlot(campaigns, "coverage"));
  byId("campaigns").append(...campaigns.slice(0, LEGEND_SIZE).map((campaign, index) =>
    swatch(seriesColour(index), `campaign ${campaign.number}: ${campaign.target}, ${campaign.started}`)));
}

// For each "op dtype", the class of its cell. Later entries override earlier ones.
function cellStates() {
  const states = new Map();
  for (const campaign of DATA.campaigns) {
    for (const [op, dtypes] of Object.entries(campaign.reached ?? {})) {
      for (const dtype of dtypes) states.set(`${op} ${dtype}`, "reached");
    }
  }
  for (const state of ["soft", "fault"]) {
    const findings = DATA.findings.filter(({ verdict }) => FAULTS.includes(verdict) === (state === "fault"));
    for (const node of findings.flatMap((finding) => finding.nodes)) {
      if (!node.input) states.set(`${node.op} ${node.dtype}`, state);
    }
  }
  return states;
}

function showMap() {
  const states = cellStates();
  const reached = DATA.ops.filter((op) => DATA.dtypes.some((dtype) => states.has(`${op.name} ${dtype}`)));
  byId("reach").textContent = `${reached.length} of ${DATA.ops.length} ops reached`;
  byId("dtype-order").textContent = `From left to right: ${DATA.dtypes.join(", ")}.`;
  byId("map").append(...DATA.ops.map((op) => html("div", {},
    html("code", { title: op.name }, op.name),
    DATA.dtypes.map((dtype) => {
      const title = `${op.name} ${dtype}`;
      const state = states.get(title) ?? (op.dtypes.includes(dtype) ? "" : "absent");
      return html("i", { class: `cell ${state}`, title });
    }))));
}

showHeader();
showControls();
showFindings();
showPlots();
showMap();
openLinkedFinding();
addEventListener("hashchange", openLinkedFinding);
