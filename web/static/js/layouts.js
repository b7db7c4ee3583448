// Node layout algorithms.

const EDGE_LENGTH = 200;
const MARGIN = 6;
const NARROW_WIDTH = 560;
const ROW_HEIGHT = 60;

export const isNarrow = (cy) => cy.width() < NARROW_WIDTH;

// Use a ring for one expanded entity, columns for paths, and otherwise a force-directed layout.
export function layoutGraph(cy, pathsFrom) {
  const centres = cy.nodes("[?expanded]");
  if (centres.length === 1 && isNarrow(cy)) return layoutTwoColumns(cy, centres);
  if (centres.length === 1) layoutRing(cy, centres);
  else if (pathsFrom) layoutColumns(cy, cy.getElementById(pathsFrom), centres);
  else {
    cy.layout({ name: "circle" }).run();
    cy.layout({ name: "cose", animate: false, idealEdgeLength: () => 120, nodeRepulsion: () => 120000 }).run();
  }
  positionCaptions(cy.nodes());
  resolveOverlaps(cy.nodes());
}

// Put each new node at the position with the most clearance near a neighbour. Existing nodes do not move.
export function positionNewNodes(cy, newNodes) {
  const positionedNodes = cy.nodes().not(newNodes);
  for (const node of newNodes) {
    const anchor = node.neighborhood().intersection(positionedNodes).max((other) => other.degree()).ele?.position() ?? { x: 0, y: 0 };
    const candidates = Array.from({ length: 72 }, (_, n) => {
      const [angle, radius] = [(n / 72) * 2 * Math.PI, EDGE_LENGTH * (1 + (n % 3) / 2)];
      return { x: anchor.x + radius * 1.3 * Math.sin(angle), y: anchor.y + radius * Math.cos(angle) };
    });
    const getClearance = ({ x, y }) => positionedNodes.min((other) => Math.hypot((other.position("x") - x) / 2, other.position("y") - y)).value;
    node.position(candidates.reduce((best, candidate) => (getClearance(candidate) > getClearance(best) ? candidate : best)));
    positionedNodes.merge(node);
  }
  positionCaptions(newNodes);
}

function layoutRing(cy, centre) {
  const others = cy.nodes().not(centre);
  const order = [];
  for (const group of others.union(others.edgesWith(others)).components()) {
    group.dfs({ root: group.nodes().min((node) => node.degree()).ele, visit: (node) => void order.push(node) });
  }
  const radius = Math.max(EDGE_LENGTH, order.length * 15);
  const aspectRatio = Math.min(Math.max(cy.width() / cy.height(), 0.8), 1.4);
  centre.position({ x: 0, y: 0 });
  order.forEach((node, index) => {
    const angle = ((index + 0.25) / order.length) * 2 * Math.PI;
    node.position({ x: radius * aspectRatio * Math.sin(angle), y: -radius * Math.cos(angle) });
  });
}

// A ring does not fit a phone at a legible size.
function layoutTwoColumns(cy, centre) {
  const others = cy.nodes().not(centre);
  const rowCount = Math.ceil(others.length / 2);
  cy.nodes().removeClass("above");
  centre.position({ x: 0, y: 0 });
  others.forEach((node, index) => {
    const row = Math.floor(index / 2) - (rowCount - 1) / 2;
    node.position({ x: index % 2 ? 140 : -140, y: row * Math.max(ROW_HEIGHT, 360 / rowCount) });
  });
}

// Paths read from left to right, with each entity in the column of its distance from the start.
function layoutColumns(cy, start, ends) {
  const steps = cy.elements().dijkstra({ root: start });
  const between = cy.nodes().not(ends);
  const atDistance = (near) => between.filter((node) => (steps.distanceTo(node) === 1) === near);
  const groups = [start, atDistance(true), atDistance(false), ends.not(start)].filter((group) => group.length);
  groups.forEach((group, column) =>
    group.forEach((node, row) => void node.position({ x: column * EDGE_LENGTH * 1.2, y: (row - (group.length - 1) / 2) * 90 + (column % 2) * 30 })),
  );
}

// A caption goes on the side away from the node's links.
function positionCaptions(nodes) {
  for (const node of nodes) {
    const verticalOffset = node.neighborhood("node").reduce((sum, other) => sum + other.position("y") - node.position("y"), 0);
    node.toggleClass("above", verticalOffset > 0 && !node.data("expanded"));
  }
}

// Push apart the nodes whose captions overlap, along the axis that needs the least.
function resolveOverlaps(nodes) {
  const boxes = nodes.map((node) => {
    const { x1, y1, w, h } = node.boundingBox();
    return { node, x: x1 + w / 2, y: y1 + h / 2, size: { x: w, y: h }, moved: { x: 0, y: 0 } };
  });
  for (let round = 0; round < 30; round++) {
    boxes.forEach((one, index) => {
      for (const other of boxes.slice(index + 1)) {
        const overlap = (axis) => (one.size[axis] + other.size[axis]) / 2 + MARGIN - Math.abs(one[axis] - other[axis]);
        const axis = overlap("x") < overlap("y") ? "x" : "y";
        const push = (Math.max(overlap(axis), 0) / 2) * (one[axis] < other[axis] ? -1 : 1);
        for (const [box, by] of [[one, push], [other, -push]]) {
          box[axis] += by;
          box.moved[axis] += by;
        }
      }
    });
  }
  for (const { node, moved } of boxes) node.shift(moved);
}
