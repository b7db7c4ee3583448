// The graph page. The URL is its only state: e (the expanded entities), to (a path's end), at and as_of.

import { Canvas } from "./canvas.js";
import { request, showToast } from "./page.js";
import { Slider } from "./sliders.js";

const getElement = (id) => document.getElementById(id);
const getQuery = () => new URLSearchParams(location.search);
const getLayoutKey = (query) => String([query.getAll("e"), query.get("to")]);
const fetchResource = (path, query) => request(`${location.pathname}/${path}?${query}`);
const describeError = ({ status, message }) => (status < 500 && message) || (status ? `The server responded with HTTP status ${status}.` : "The server did not answer.");

await document.fonts.load("600 13px Inter");
const canvas = new Canvas(getElement("canvas"), { onSelect: selectNode, onExpand: toggleEntity });
const sliders = Object.fromEntries(
  [...document.querySelectorAll("[data-axis]")].map((slider) => {
    const { axis } = slider.dataset;
    return [axis, new Slider(slider, (time) => updateQuery((query) => (time ? query.set(axis, time) : query.delete(axis))))];
  }),
);
let selectedId, drawnLayoutKey, isDrawing = false, needsRedraw = false;

function updateQuery(edit) {
  const query = getQuery();
  edit(query);
  history[getLayoutKey(query) === getLayoutKey(getQuery()) ? "replaceState" : "pushState"](null, "", `?${query}`);
  redraw();
}

function toggleEntity(id) {
  const expanded = getQuery().getAll("e");
  const next = expanded.includes(id) ? expanded.filter((other) => other !== id) : [...expanded, id];
  if (next.length > document.querySelector(".explorer").dataset.maxExpanded) return showToast("Collapse an entity first: this is as many as fit.");
  selectedId = id;
  if (next.length) updateQuery((query) => (query.delete("e"), query.delete("to"), next.forEach((one) => query.append("e", one))));
}

async function selectNode(id) {
  selectedId = id;
  canvas.selectNode(id);
  const { html, error } = await fetchResource(`entities/${id}`, getQuery())
    .then(async (response) => ({ html: await response.text() }))
    .catch((error) => ({ error }));
  if (id !== selectedId) return;
  if (error && !(error.status === 404 && getQuery().has("as_of"))) return showPanelError(error);
  getElement("panel").innerHTML = html ?? '<p class="muted">The knowledge base did not hold this entity then.</p>';
  const expanded = getQuery().getAll("e");
  const button = getElement("panel").querySelector("[data-toggle-entity]");
  if (button && expanded.includes(id)) Object.assign(button, { textContent: "Collapse", hidden: expanded.length === 1 });
}

function showPanelError(error) {
  const content = getElement("panel-error").content.cloneNode(true);
  content.querySelector(".error").append(describeError(error));
  getElement("panel").replaceChildren(content);
}

// One request at a time. However fast a slider moves, the last position is the one that is drawn.
async function redraw() {
  for (const [axis, slider] of Object.entries(sliders)) slider.show(getQuery().get(axis) ?? "");
  needsRedraw = true;
  if (isDrawing) return;
  isDrawing = true;
  getElement("canvas").ariaBusy = true;
  while (needsRedraw) {
    needsRedraw = false;
    await draw(getQuery()).catch((error) => {
      showNote(describeError(error));
      showPanelError(error);
    });
  }
  getElement("canvas").ariaBusy = isDrawing = false;
}

async function draw(query) {
  const resetLayout = getLayoutKey(query) !== drawnLayoutKey;
  const subgraph = await (await fetchResource("picture", query)).json();
  canvas.draw(subgraph, resetLayout);
  showNote(subgraph.note || (subgraph.edges.length ? "" : "No links at these times."));
  getElement("legend").replaceChildren(...canvas.buildLegend());
  getElement("leave-paths").hidden = !query.has("to");
  await selectNode(selectedId ?? query.get("e"));
  if (!resetLayout) return;
  const stops = await (await fetchResource("stops", query)).json();
  for (const [axis, slider] of Object.entries(sliders)) slider.show(getQuery().get(axis) ?? "", stops[axis]);
  drawnLayoutKey = getLayoutKey(query);
}

function showNote(text) {
  Object.assign(getElement("note"), { textContent: text, hidden: !text });
}

function navigateToEntity(input, id) {
  const start = selectedId === id ? getQuery().get("e") : selectedId;
  updateQuery((query) => {
    query.set("e", input.id === "start" ? id : start);
    if (input.id === "start") query.delete("to");
    else query.set("to", id);
  });
  selectedId = getQuery().get("e");
  input.value = "";
}

const toolbar = document.querySelector(".explorer > header");
toolbar.addEventListener("picked", ({ target, detail }) => navigateToEntity(target, detail.id));
toolbar.addEventListener("submit", async (event) => {
  event.preventDefault();
  const input = event.target.querySelector("[role=combobox]");
  const response = await request(`${input.dataset.suggestionsUrl}?${new URLSearchParams({ q: input.value })}`);
  const bestMatch = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("[data-id]");
  input.blur();
  if (bestMatch) navigateToEntity(input, bestMatch.dataset.id);
  else showNote("No entity has a name like that.");
});
getElement("arrange").addEventListener("click", () => canvas.runLayout());
getElement("leave-paths").addEventListener("click", () => updateQuery((query) => query.delete("to")));
getElement("panel").addEventListener("click", (event) => {
  const { toggleEntity: toggledId, selects } = event.target.dataset;
  if ("retry" in event.target.dataset) redraw();
  if (toggledId) toggleEntity(toggledId);
  if (!selects || event.metaKey || event.ctrlKey) return;
  event.preventDefault();
  selectNode(selects);
});
addEventListener("popstate", redraw);
redraw();
