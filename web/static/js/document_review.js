// Reviewing one document by groups. Rows start ticked; confirming a group rejects its unticked rows.

import { clickElement, getCurrentCard, getElement, getProposalIds, isUndecided, listenForShortcuts, moveCursor, queryAll, refresh, setCurrentCard, submitDecision } from "./cards.js";
import { showToast } from "./page.js";
import * as previews from "./previews.js";

const MAX_NAME_WORDS = 6;
const STORAGE_KEY = `review:${location.pathname}`;
const sourceText = getElement("source-text");
const segments = queryAll("[data-quotes]", sourceText);
const previewedIds = new Set(document.querySelector("[data-previewed]").dataset.previewed.split(" "));

// The state survives a reload, which a corrected name causes because it regroups the rows.
const storedState = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? {};
const untickedIds = new Set(storedState.untickedIds);
const storeState = (extra) => sessionStorage.setItem(STORAGE_KEY, JSON.stringify({ untickedIds: [...untickedIds], ...extra }));

const getCurrentGroup = () => getCurrentCard()?.closest(".group");
const listUndecidedCards = (group) => (group ? queryAll(".card", group).filter(isUndecided) : []);
const isUnticked = (card) => untickedIds.has(card.id);
const containsAny = (idList, ids) => ids.some((id) => idList?.includes(id));

function decideGroup(decision, group) {
  const cards = listUndecidedCards(group);
  if (!cards.length) return;
  setCurrentCard(cards.findLast((card) => !card.querySelector("[data-ambiguous-date]")) ?? cards[0], { scroll: false });
  submitDecision(decision, cards, decision === "confirm" ? cards.filter(isUnticked) : []);
}

function moveToNextUndecided(predicate = () => true) {
  if (moveCursor(1, (card) => isUndecided(card) && predicate(card))) getCurrentGroup()?.scrollIntoView({ block: "nearest" });
}

function skipGroup() {
  const group = getCurrentGroup();
  moveToNextUndecided((card) => card.closest(".group") !== group);
}

function updateGroups() {
  for (const checkbox of queryAll("[name=selected]")) checkbox.checked = !isUnticked(checkbox.closest(".card"));
  for (const actions of queryAll(".group-actions")) {
    const cards = listUndecidedCards(actions.closest(".group"));
    const rejectedCount = cards.filter(isUnticked).length;
    actions.hidden = !cards.length;
    actions.querySelector(".primary span").textContent = `Confirm ${cards.length - rejectedCount}${rejectedCount ? `, reject ${rejectedCount}` : ""}`;
  }
}

function highlightQuote(card) {
  const ids = getProposalIds(card);
  for (const segment of segments) {
    segment.classList.toggle("current", containsAny(segment.dataset.quotes, ids));
    segment.classList.toggle("mention", containsAny(segment.dataset.mentions, ids));
  }
  const top = sourceText.querySelector(".current")?.offsetTop;
  const isVisible = top >= sourceText.scrollTop && top < sourceText.scrollTop + sourceText.clientHeight * 0.6;
  if (top !== undefined && !isVisible) sourceText.scrollTop = top - sourceText.clientHeight / 4;
}

// Return the offsets of the selected text, or null if the selection is empty or outside the document's text.
function getSelectedOffsets() {
  const range = getSelection().rangeCount ? getSelection().getRangeAt(0) : null;
  if (!range?.toString().trim() || !sourceText.contains(range.commonAncestorContainer)) return null;
  const prefix = new Range();
  prefix.setStart(sourceText, 0);
  prefix.setEnd(range.startContainer, range.startOffset);
  const start = prefix.toString().length;
  return [start, start + range.toString().trimEnd().length];
}

// The quote is the selection extended to whole sentences, or else the current row's sentence. A short selection is the subject.
function buildMissedFactValues() {
  const offsets = getSelectedOffsets();
  if (!offsets) {
    const quoteSegments = [sourceText.querySelector(".current")].filter(Boolean);
    while (quoteSegments.at(-1)?.nextSibling?.classList?.contains("current")) quoteSegments.push(quoteSegments.at(-1).nextSibling);
    return { quote: quoteSegments.map((segment) => segment.textContent).join("") };
  }
  const [start, end] = offsets;
  const text = sourceText.textContent;
  const sentences = new Intl.Segmenter("en", { granularity: "sentence" }).segment(text);
  const last = sentences.containing(end - 1);
  const selectedText = text.slice(start, end).trim();
  const quote = text.slice(sentences.containing(start).index, last.index + last.segment.length).trim();
  return { quote, subject: selectedText !== quote && selectedText.split(/\s+/).length <= MAX_NAME_WORDS ? selectedText : "" };
}

const openMissedFactForm = () => clickElement("[data-add-selection]", document);
let missedFactValues;
document.addEventListener("htmx:beforeRequest", ({ target }) => {
  missedFactValues = target.matches("[data-add-selection]") ? buildMissedFactValues() : undefined;
});
// This listener captures, so that it runs before the dialog opens and moves the focus.
document.addEventListener(
  "htmx:afterSwap",
  ({ target }) => {
    if (target.id !== "dialog" || !missedFactValues) return;
    const { quote, subject, predicate } = target.querySelector("form").elements;
    [quote.value, subject.value] = [missedFactValues.quote, missedFactValues.subject ?? ""];
    [subject.autofocus, predicate.autofocus] = [!subject.value, Boolean(subject.value)];
  },
  true,
);
getElement("add-selection")?.addEventListener("click", openMissedFactForm);
document.addEventListener("selectionchange", () => getElement("add-selection")?.toggleAttribute("hidden", !getSelectedOffsets()));

function toggleRow(card) {
  setCurrentCard(card);
  clickElement("[name=selected]", card ?? null);
}

const ACTION_BY_KEY = {
  c: () => decideGroup("confirm", getCurrentGroup()),
  r: () => decideGroup("reject", getCurrentGroup()),
  b: () => clickElement("[value=both]"),
  x: () => toggleRow(getCurrentCard()),
  s: skipGroup,
  n: openMissedFactForm,
};
listenForShortcuts((key) => (/^[1-9]$/.test(key) ? () => toggleRow(getCurrentGroup()?.querySelectorAll(".card")[key - 1]) : ACTION_BY_KEY[key]));

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-decision]");
  if (button) decideGroup(button.dataset.decision, button.closest(".group"));
  if (target.name === "selected") {
    untickedIds[target.checked ? "delete" : "add"](target.closest(".card").id);
    setCurrentCard(target.closest(".card"), { scroll: false });
    storeState();
    updateGroups();
  }
  if (target.dataset.mentions && !getSelectedOffsets()) {
    // Repeated clicks cycle through the rows that share the mention.
    const cards = queryAll(".card").filter((card) => containsAny(target.dataset.mentions, getProposalIds(card)));
    setCurrentCard(cards[(cards.indexOf(getCurrentCard()) + 1) % cards.length]);
  }
});

// An edit decides one row, so the cursor stays in its group while that has undecided rows.
function moveAfterDecision() {
  const cards = listUndecidedCards(getCurrentGroup());
  if (!cards.length) moveToNextUndecided();
  else if (!moveCursor(1, (card) => cards.includes(card))) setCurrentCard(cards[0]);
}

document.addEventListener("cards:cursor", ({ detail }) => highlightQuote(detail.card));
document.addEventListener("cards:decided", moveAfterDecision);
document.addEventListener("cards:ignored", moveAfterDecision);
document.addEventListener("cards:renamed", ({ detail: message }) => {
  if (document.querySelector(".suggestion:not([hidden])")) return;
  storeState({ message, currentId: getCurrentCard().id });
  location.reload();
});
// A preview shows why a confirmation failed, and offers the candidates for an ambiguous name.
document.addEventListener("cards:failed", ({ detail: ids }) => ids.forEach((id) => previewedIds.add(id)));
document.addEventListener("cards:changed", () => {
  for (const card of queryAll(".card").filter((card) => getProposalIds(card).some((id) => previewedIds.has(id)))) {
    card.classList.add("previewed");
    previews.observeCard(card);
  }
  previews.invalidatePreviews();
  updateGroups();
  const pendingIds = queryAll(".card").filter(isUndecided).flatMap(getProposalIds);
  for (const segment of segments) segment.classList.toggle("decided", !containsAny(segment.dataset.quotes, pendingIds));
  getElement("finished").hidden = Boolean(pendingIds.length);
});

if (storedState.message) showToast(storedState.message);
setCurrentCard(getElement(storedState.currentId));
storeState();
refresh();
