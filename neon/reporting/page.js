"use strict";
// Every text goes in as a text node. Only a page of rows is in the document at once, so filters stay quick.
const PAGE = 50;
const byId = id => document.getElementById(id);
const { groups, beginnings } = JSON.parse(byId("data").textContent);
const cases = groups.flatMap(group => group.cases.map(each => Object.assign(each, { group })));
const comparing = groups.some(group => group.runs.length > 1);

const score = each => each.outputs.at(-1).score ?? 0;
const FILTERS = {
  all: () => true,
  changed: each => each.changed,
  flipped: each => each.flipped,
  better: each => each.gain > 0,
  worse: each => each.gain < 0,
};
const ORDERS = {
  file: () => 0,
  doubt: (a, b) => b.doubt - a.doubt,
  low: (a, b) => score(a) - score(b),
  high: (a, b) => score(b) - score(a),
  moved: (a, b) => Math.abs(b.gain) - Math.abs(a.gain) || b.changed - a.changed,
};

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children.filter(Boolean));
  return made;
}

const marked = pieces => pieces.map((piece, i) => (i % 2 ? element("mark", "", piece) : piece));
const labelled = (name, pieces) => pieces.join("") && element("p", "", element("span", "quiet", name), ...marked(pieces));
const folded = (name, content) => element("details", "", element("summary", "", name), content);

function heading(output, run, metric) {
  const judged = typeof output.verdict === "boolean";
  const silent = output.verdict === null && !output.reason.join("");
  const verdict = judged ? element("span", `verdict ${output.verdict}`, String(output.verdict)) : silent && element("span", "verdict", "no verdict");
  const facts = [run, output.p !== null && `p_true ${output.p.toFixed(2)}`, output.score !== null && `${metric} ${output.score}`];
  return element("p", "quiet", verdict, verdict && " ", facts.filter(Boolean).join(" · "));
}

function outputOf(output, number, { runs, metric }) {
  const hints = output.hints.length > 0 && element("ol", "", ...output.hints.map(hint => element("li", "", hint)));
  const prompt = beginnings[output.prompt[0]] + output.prompt[1];
  const corrects = typeof output.verdict === "boolean" || output.correction.join("");
  return element(
    "div",
    number === 0 && runs.length > 1 ? "run earlier" : "run",
    heading(output, runs.length > 1 && runs[number], metric),
    labelled("Correction: ", output.correction),
    labelled("Reason: ", output.reason),
    hints && (corrects ? folded("Instantiations", hints) : hints),
    prompt && folded("Prompt", element("pre", "", prompt)),
  );
}

function articleOf(each) {
  const about = [`Row ${each.id}`, each.label !== null && `labelled ${each.label}`, each.premise];
  return element(
    "article",
    "",
    element("div", "quiet", about.filter(Boolean).join(" · ")),
    element("h3", "", ...marked(each.statement)),
    element("div", "runs", ...each.outputs.map((output, i) => outputOf(output, i, each.group))),
    each.gold.length > 0 && element("p", "quiet", `Gold: ${each.gold.join(" / ")}`),
  );
}

function searchable(each) {
  const answers = each.outputs.flatMap(output => [output.correction.join(""), output.reason.join("")]);
  return (each.text ??= [each.id, each.premise, each.statement.join(""), ...answers].join(" ").toLowerCase());
}

let matching = [];

function showMore() {
  const start = byId("rows").childElementCount;
  const added = matching.slice(start, start + PAGE).map(articleOf);
  byId("rows").append(...added);
  byId("more").hidden = start + PAGE >= matching.length;
  return added[0];
}

function refresh() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = cases.filter(FILTERS[byId("filter").value]).filter(each => words.every(word => searchable(each).includes(word)));
  matching = found.sort(ORDERS[byId("order").value]);
  byId("count").value = `${matching.length} of ${cases.length}`;
  byId("rows").replaceChildren();
  showMore();
}

if (!comparing) {
  byId("filter").parentElement.hidden = true;
  byId("order").querySelector("[value=moved]").remove();
  byId("order").value = "doubt";
}
for (const option of byId("filter").options) option.append(` (${cases.filter(FILTERS[option.value]).length})`);
byId("controls").addEventListener("input", refresh);
byId("controls").addEventListener("submit", event => event.preventDefault());
byId("more").addEventListener("click", () => Object.assign(showMore(), { tabIndex: -1 }).focus());
document.addEventListener("keydown", event => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});
refresh();
