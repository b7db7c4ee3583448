// Proposal cards on both review pages: the cursor, requests, editors and undo.
// The cursor moves immediately; requests are sent in order, so that an undo never precedes its decision.

import { REVIEW_URL } from "./previews.js";
import { isTyping, request, showError, showToast } from "./page.js";

export const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];
export const getElement = (id) => document.getElementById(id);
export const isUndecided = (card) => card.matches("[data-status=pending], [data-status=support]") && !card.matches(".sending");
export const getCurrentCard = () => getElement(currentId);
export const clickElement = (selector, within = getCurrentCard()) => within?.querySelector(selector)?.click();

// A card has a version, "id@time", for its own proposal and for each repeat.
const getVersions = (card) => queryAll(":scope > .decisions > [name=version]", card).map((input) => input.value);
export const getProposalIds = (card) => getVersions(card).map((version) => version.split("@")[0]);
const dispatch = (type, detail) => document.dispatchEvent(new CustomEvent(type, { detail }));

let currentId;
let requestQueue = Promise.resolve();

export function setCurrentCard(card, { scroll = true } = {}) {
  if (!card) return;
  queryAll(".card.current").forEach((other) => other.classList.remove("current"));
  card.classList.add("current");
  currentId = card.id;
  if (scroll) {
    card.focus({ preventScroll: true });
    card.scrollIntoView({ block: "nearest" });
  }
  dispatch("cards:cursor", { card, scroll });
}

// Return whether there was a card to move to.
export function moveCursor(direction, predicate = () => true) {
  const cards = direction > 0 ? queryAll(".card") : queryAll(".card").reverse();
  const next = cards.slice(cards.indexOf(getCurrentCard()) + 1).find(predicate);
  setCurrentCard(next);
  return Boolean(next);
}

export function refresh() {
  const current = getCurrentCard() ?? queryAll(".card").find(isUndecided) ?? queryAll(".card")[0];
  setCurrentCard(current, { scroll: false });
  if (document.activeElement === document.body) current?.focus({ preventScroll: true });
  dispatch("cards:changed");
}

// Each card in the response replaces the cards that show any of its proposals, since repeats can fold and unfold.
async function swapResponse(response) {
  const content = new DOMParser().parseFromString(await response.text(), "text/html");
  const cardsByProposal = new Map(queryAll(".card").flatMap((card) => getProposalIds(card).map((id) => [id, card])));
  const replacedCards = new Set();
  const cards = queryAll(".card", content).filter((card) => {
    const oldCards = getProposalIds(card).flatMap((id) => cardsByProposal.get(id) ?? []);
    oldCards[0]?.before(card);
    oldCards.forEach((oldCard) => replacedCards.add(oldCard));
    return oldCards.length;
  });
  const pendingSuggestions = [...replacedCards].flatMap((card) => queryAll(".suggestion:not([hidden])", card).map((suggestion) => [card.id, suggestion]));
  replacedCards.forEach((card) => card.remove());
  cards.forEach((card) => htmx.process(card));
  const suggestions = queryAll(".suggestion", content);
  if (suggestions.length) queryAll(".suggestion").forEach((suggestion) => suggestion.remove());
  if (suggestions.length) cards[0]?.append(...suggestions);
  else for (const [id, suggestion] of pendingSuggestions) getElement(id)?.append(suggestion);
  getElement("pending-count").textContent = content.getElementById("pending-count").textContent;
  return { cards, message: content.getElementById("message")?.textContent };
}

// `buildFields` runs when the request is sent: an earlier request may have changed the cards' versions.
function post(url, ids, buildFields, { form, onSuccess = () => {} } = {}) {
  ids.forEach((id) => getElement(id)?.classList.add("sending"));
  form?.classList.add("sending");
  requestQueue = requestQueue.then(async () => {
    const cards = ids.flatMap((id) => getElement(id) ?? []);
    try {
      onSuccess(await swapResponse(await request(url, { method: "POST", body: new URLSearchParams(buildFields(cards)) })));
    } catch (error) {
      // Another user may have changed these proposals, so reload their cards. Invalid input keeps its form.
      if (cards.length && (!form || error.status === 409)) {
        const query = new URLSearchParams(cards.flatMap(getProposalIds).slice(0, 100).map((id) => ["id", id]));
        await request(`${REVIEW_URL}/cards?${query}`).then(swapResponse, () => {});
      }
      ids.forEach((id) => getElement(id)?.classList.remove("sending"));
      showError(form?.isConnected ? form : ids.length === 1 ? getElement(ids[0]) : null, error.message);
      dispatch("cards:failed", ids);
    }
    form?.classList.remove("sending");
    refresh();
  });
}

const listIdFields = (name, cards) => cards.flatMap(getProposalIds).map((id) => [name, id]);
const listVersionFields = (cards) => cards.flatMap(getVersions).map((version) => ["version", version]);

// With `rejectedCards`, which must be among `cards`, those are rejected and the others confirmed, as one decision.
export function submitDecision(decision, cards, rejectedCards = []) {
  const isRejected = (card) => rejectedCards.some(({ id }) => id === card.id);
  const ambiguousCards = decision === "confirm" ? cards.filter((card) => !isRejected(card) && card.querySelector("[data-ambiguous-date]")) : [];
  if (ambiguousCards.length) {
    const message = cards.length === 1 ? "Choose the date first." : `${ambiguousCards.length} with an ambiguous date not confirmed. Choose the date on each card.`;
    showError(cards.length === 1 ? cards[0] : null, message);
    cards = cards.filter((card) => !ambiguousCards.includes(card));
  }
  const ids = cards.filter((card) => decision === "reopen" || isUndecided(card)).map((card) => card.id);
  if (!ids.length) return;
  const buildFields = (currentCards) => [
    ["verdict", decision],
    ...listIdFields("id", currentCards.filter((card) => !isRejected(card))),
    ...listIdFields("rejected", currentCards.filter(isRejected)),
    ...listVersionFields(currentCards),
  ];
  post(REVIEW_URL, ids, buildFields, { onSuccess: ({ message }) => message && showToast(message) });
  if (decision === "reopen") setCurrentCard(getElement(ids[0]));
  else if (ids.includes(currentId)) dispatch("cards:decided");
}

function undo() {
  const onSuccess = ({ cards, message }) =>
    cards.length ? setCurrentCard(queryAll(".card").find((card) => cards.includes(card))) : showToast(`${message} Reload the page to see it.`);
  post(REVIEW_URL, [], () => [["verdict", "undo"]], { onSuccess });
}

// Submit an editor, a choice on a card, a suggestion, or a form in the name dialog.
function submitCardForm(form, submitter) {
  if (form.matches(".sending")) return;
  const card = form.matches(".suggestion") ? null : form.closest(".card");
  const fields = [...new FormData(form, submitter)];
  const onSuccess = ({ message }) => {
    form.closest("dialog")?.close();
    if (message) showToast(message);
    if (!card) {
      form.remove();
      return dispatch(submitter?.value === "ignore" ? "cards:ignored" : "cards:renamed", message);
    }
    setCurrentCard(getElement(card.id));
    if (getElement(card.id) && !isUndecided(getElement(card.id))) dispatch("cards:decided");
  };
  post(form.getAttribute("action"), card ? [card.id] : [], (cards) => [...fields, ...listIdFields("shown", cards)], { form, onSuccess });
}

function applySuggestions() {
  requestQueue = requestQueue.then(() => queryAll(".suggestion:not([hidden])").forEach((suggestion) => suggestion.requestSubmit()));
}

const NAVIGATION_BY_KEY = { j: 1, k: -1, arrowdown: 1, arrowup: -1 };
const SHARED_ACTION_BY_KEY = {
  u: undo,
  y: applySuggestions,
  e: () => clickElement("[data-edit]"),
  f: () => clickElement("[data-fix-name]"),
};

// `findAction` returns the page's own action for a lowercase key, if it has one.
export function listenForShortcuts(findAction) {
  document.addEventListener("keydown", (event) => {
    const editor = event.target.closest(".editor");
    if (editor && event.key === "Escape") {
      editor.replaceChildren();
      return setCurrentCard(getCurrentCard());
    }
    if (isTyping(event) || event.target.closest("#source-text") && event.key.startsWith("Arrow")) return;
    const key = event.key.toLowerCase();
    const canDecide = getElement("shortcuts") && !event.repeat;
    const action = key in NAVIGATION_BY_KEY ? () => moveCursor(NAVIGATION_BY_KEY[key]) : canDecide && (findAction(key) ?? SHARED_ACTION_BY_KEY[key]);
    if (!action) return;
    event.preventDefault();
    action();
  });
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!form.matches(".decisions, .candidates, [data-cards]")) return;
  event.preventDefault();
  if (form.matches(".decisions")) submitDecision(submitter.value, [form.closest(".card")]);
  else submitCardForm(form, submitter);
});
document.addEventListener("focusin", ({ target }) => target.matches(":focus-visible, .card") && setCurrentCard(target.closest(".card"), { scroll: false }));
document.addEventListener("htmx:afterSwap", ({ target }) => target.matches(".editor") && target.scrollIntoView({ block: "nearest" }));

// The form for a missed fact goes through htmx, which appends the new card.
document.addEventListener("htmx:load", ({ target }) => {
  if (!target.matches(".card")) return;
  queryAll(`[id="${target.id}"]`).forEach((duplicate) => duplicate !== target && duplicate.remove());
  target.closest(".sentence")?.querySelector(":scope > .editor").replaceChildren();
  getElement("dialog").close();
  setCurrentCard(target);
  refresh();
});
