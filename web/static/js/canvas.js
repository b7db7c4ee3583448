// Draws a subgraph. When a time slider moves, nodes keep their positions, and absent nodes fade.

import cytoscape from "../vendor/cytoscape-3.35.1.esm.min.mjs";
import { isNarrow, layoutGraph, positionNewNodes } from "./layouts.js";

const COLOR_VARIABLES = ["--blue", "--valid-time", "--transaction-time", "--violet", "--danger"];
const MIN_NARROW_ZOOM = 0.85; // keeps captions at 11 px
const COMMON_CLASSES = ["Person", "Organization", "Place", "Product"];

// A canvas cannot read CSS variables, so each is resolved through an element.
function resolveColor(variable) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

function getColorVariable(kind) {
  if (kind === "No class") return "--muted";
  const index = COMMON_CLASSES.includes(kind) ? COMMON_CLASSES.indexOf(kind) : [...kind].reduce((sum, letter) => sum + letter.codePointAt(0), 0);
  return COLOR_VARIABLES[index % COLOR_VARIABLES.length];
}

function buildStyle() {
  const [ink, muted, paper, edge, danger] = ["--ink", "--muted", "--paper", "--edge", "--danger"].map(resolveColor);
  const text = {
    "font-family": "Inter, sans-serif", "text-background-color": paper, "text-background-opacity": 0.9,
    "text-background-padding": 2, "text-background-shape": "roundrectangle",
  };
  const caption = { label: "data(caption)", "text-valign": "bottom", "text-margin-y": 5, "text-wrap": "wrap", "text-max-width": 130 };
  const arrow = { "curve-style": "bezier", "target-arrow-shape": "triangle", "line-color": edge, "target-arrow-color": edge };
  return [
    { selector: "node", style: { ...text, ...caption, color: ink, "font-size": 13, width: 18, height: 18, "border-width": 2, "border-color": paper } },
    ...[...COLOR_VARIABLES, "--muted"].map((hue) => ({ selector: `node[hue="${hue}"]`, style: { "background-color": resolveColor(hue) } })),
    { selector: "node[?expanded]", style: { width: 34, height: 34, "font-size": 15, "font-weight": 600 } },
    { selector: "node.above", style: { "text-valign": "top", "text-margin-y": -5 } },
    { selector: "node.selected", style: { "outline-width": 2, "outline-color": ink } },
    { selector: "edge", style: { ...text, ...arrow, width: 1.3, color: muted, "font-size": 11, "text-rotation": "autorotate" } },
    { selector: "edge.secondary", style: { opacity: 0.45 } },
    { selector: "edge.labelled", style: { label: "data(label)", opacity: 1 } },
    { selector: "edge[?disputed]", style: { "line-color": danger, "target-arrow-color": danger, color: danger, "line-style": "dashed" } },
    { selector: "node.absent", style: { opacity: 0.16 } },
    { selector: "edge.absent", style: { display: "none" } },
  ];
}

export class Canvas {
  constructor(container, { onSelect, onExpand }) {
    this.cy = cytoscape({ container, style: buildStyle(), minZoom: 0.2, maxZoom: 2.5, autounselectify: true, boxSelectionEnabled: false });
    this.cy.on("tap", "node", ({ target }) => onSelect(target.id()));
    this.cy.on("dbltap", "node", ({ target }) => onExpand(target.id()));
    this.cy.on("mouseover mouseout", "node", ({ type, target }) => this.showEdgeLabels(type === "mouseover" ? target : undefined));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.cy.style(buildStyle()));
  }

  // With `resetLayout`, remove absent elements and run the layout again.
  draw({ nodes, edges, paths }, resetLayout) {
    const { cy } = this;
    this.pathsFrom = paths ? nodes[0]?.id : undefined;
    const present = new Set([...nodes, ...edges].map(({ id }) => id));
    const added = cy.collection();
    for (const data of [...nodes.map(addCaption), ...edges]) {
      const existing = cy.getElementById(data.id);
      if (existing.length) existing.data(data);
      else added.merge(cy.add({ data }));
    }
    cy.elements().forEach((element) => void element.toggleClass("absent", !present.has(element.id())));
    cy.edges().forEach((edge) => void edge.toggleClass("secondary", !edge.connectedNodes("[?expanded]").length));
    if (resetLayout) {
      cy.remove(".absent");
      this.runLayout();
    } else if (added.nodes().length) {
      positionNewNodes(cy, added.nodes());
      this.fit();
    }
  }

  selectNode(id) {
    this.cy.nodes().removeClass("selected");
    this.cy.getElementById(id).addClass("selected");
    this.showEdgeLabels();
  }

  // Label every edge of a small graph. In a large one, label only the edges of `node`.
  showEdgeLabels(node = this.cy.nodes(".selected")) {
    const edges = this.cy.edges().removeClass("labelled").not(".absent");
    (edges.length <= 16 ? edges : node.connectedEdges()).addClass("labelled");
  }

  runLayout() {
    layoutGraph(this.cy, this.pathsFrom);
    this.fit();
  }

  fit() {
    this.cy.fit(undefined, Math.min(44, this.cy.width() / 30));
    if (this.cy.zoom() > 1.1) this.cy.zoom(1.1).center();
    if (isNarrow(this.cy) && this.cy.zoom() < MIN_NARROW_ZOOM) this.cy.zoom(MIN_NARROW_ZOOM).center(this.cy.nodes("[?expanded]").first());
  }

  buildLegend() {
    const kinds = [...new Set(this.cy.nodes().map((node) => node.data("kind")))].sort();
    return kinds.slice(0, 8).map((kind) => {
      const item = Object.assign(document.createElement("li"), { textContent: kind });
      item.style.setProperty("--swatch", `var(${getColorVariable(kind)})`);
      return item;
    });
  }
}

function addCaption(node) {
  const name = node.label.length > 44 ? `${node.label.slice(0, 43)}…` : node.label;
  const caption = node.hidden ? `${name}\n+${node.hidden.toLocaleString("en")} more facts` : name;
  return { ...node, caption, hue: getColorVariable(node.kind) };
}
