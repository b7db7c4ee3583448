// The review queue: one card at a time, or a selection of cards.

import { clickElement, getCurrentCard, getElement, isUndecided, listenForShortcuts, moveCursor, queryAll, refresh, submitDecision } from "./cards.js";
import * as previews from "./previews.js";

const getSelectedCards = () => queryAll(".card:has([name=selected]:checked)");
const getTargetCards = () => (getSelectedCards().length ? getSelectedCards() : [getCurrentCard()]);

let reachedEnd = false;
const moveToNextUndecided = () => (reachedEnd = !moveCursor(1, isUndecided));

function showSelection() {
  const count = getSelectedCards().length;
  if (!getElement("selection")) return;
  getElement("selection").hidden = !count;
  getElement("shortcuts").hidden = Boolean(count);
  getElement("selection").querySelector("b").textContent = `${count} selected`;
}

function selectAll(checked) {
  queryAll("[name=selected]").forEach((box) => (box.checked = checked));
  showSelection();
}

const ACTION_BY_KEY = {
  c: () => submitDecision("confirm", getTargetCards()),
  r: () => submitDecision("reject", getTargetCards()),
  b: () => submitDecision("both", [getCurrentCard()]),
  n: () => clickElement("[data-add-fact]", getCurrentCard().closest(".sentence")),
  x: () => clickElement("[name=selected]"),
  a: () => selectAll(!getSelectedCards().length),
  s: moveToNextUndecided,
  escape: () => selectAll(false),
};
listenForShortcuts((key) => (/^[1-9]$/.test(key) ? () => clickElement(`[data-key="${key}"]`) : ACTION_BY_KEY[key]));

getElement("selection")?.addEventListener("submit", (event) => {
  event.preventDefault();
  submitDecision(event.submitter.value, getSelectedCards());
});
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-selects]")) selectAll(target.closest("[data-selects]").dataset.selects === "all");
  if (target.name === "selected") showSelection();
});

document.addEventListener("cards:decided", moveToNextUndecided);
document.addEventListener("cards:ignored", () => isUndecided(getCurrentCard()) || moveToNextUndecided());
document.addEventListener("cards:cursor", ({ detail }) => {
  if (detail.scroll && queryAll(".card").slice(-8).includes(detail.card)) getElement("more")?.click();
});
document.addEventListener("cards:changed", () => {
  queryAll(".sentence:not(:has(.card))").forEach((sentence) => sentence.remove());
  queryAll(".card").forEach(previews.observeCard);
  previews.invalidatePreviews();
  showSelection();
  const finished = getElement("finished");
  if (finished) finished.hidden = Boolean(getElement("more")) || queryAll(".card").some(isUndecided);
});

// htmx appends the next page of sentences. An agent's lookup can change the order between two pages.
document.addEventListener("htmx:load", ({ target }) => {
  if (!target.matches(".sentence")) return;
  queryAll(".card", target).forEach((card) => getElement(card.id) !== card && card.remove());
  if (reachedEnd && !isUndecided(getCurrentCard())) moveToNextUndecided();
  refresh();
});

refresh();
