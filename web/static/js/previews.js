// Loads the confirmation preview of each visible card, and reloads it after a review decision.

import { request } from "./page.js";

export const REVIEW_URL = `${location.pathname.match(/^\/kb\/[^/]+/)}/review`;

const BATCH_SIZE = 3;
const visibleCards = new Set();
let loadedCards = new WeakSet();
let timer;
let isLoading = false;

const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) visibleCards[isIntersecting ? "add" : "delete"](target);
    scheduleLoad();
  },
  { rootMargin: "0px 0px 300px 0px" },
);

export function observeCard(card) {
  if (card.querySelector(".preview")) observer.observe(card);
}

export function invalidatePreviews() {
  loadedCards = new WeakSet();
  scheduleLoad();
}

function scheduleLoad() {
  clearTimeout(timer);
  timer = setTimeout(loadPreviews, 40);
}

async function loadPreviews() {
  const isCurrent = (card) => card.classList.contains("current");
  const staleCards = [...visibleCards].filter((card) => card.isConnected && !loadedCards.has(card));
  const cards = staleCards.sort((one, other) => isCurrent(other) - isCurrent(one)).slice(0, BATCH_SIZE);
  if (isLoading || !cards.length) return;
  isLoading = true;
  cards.forEach((card) => loadedCards.add(card));
  const query = new URLSearchParams(cards.map((card) => ["id", card.id]));
  try {
    const response = await request(`${REVIEW_URL}/forecasts?${query}`);
    for (const preview of new DOMParser().parseFromString(await response.text(), "text/html").querySelectorAll("[data-for]")) {
      const container = document.getElementById(preview.dataset.for)?.querySelector(".preview");
      if (container && container.innerHTML !== preview.innerHTML) container.innerHTML = preview.innerHTML;
    }
  } catch (error) {
    for (const card of cards) card.querySelector(".preview").textContent = `No preview: ${error.message}`;
  }
  isLoading = false;
  scheduleLoad();
}
