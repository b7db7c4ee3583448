// A text field that suggests entities. A choice fills the hidden field beside it, and fires "picked".

import { request } from "./page.js";

const getPickerElements = (input) => {
  const picker = input.closest(".picker");
  return { list: picker.querySelector("[role=listbox]"), idInput: picker.querySelector("[type=hidden]") };
};
let abortController;

async function loadSuggestions(input) {
  abortController?.abort();
  if (!input.value.trim()) return closeSuggestions(input);
  abortController = new AbortController();
  const url = new URL(input.dataset.suggestionsUrl, location);
  url.searchParams.set("q", input.value);
  const html = await request(url, { signal: abortController.signal }).then((response) => response.text()).catch(() => null);
  if (html === null || document.activeElement !== input) return;
  const { list } = getPickerElements(input);
  list.innerHTML = html;
  [...list.children].forEach((option, index) => (option.id = `${list.id}-${index}`));
  list.hidden = !list.children.length;
  input.ariaExpanded = !list.hidden;
}

function closeSuggestions(input) {
  abortController?.abort();
  getPickerElements(input).list.hidden = true;
  input.ariaExpanded = false;
  input.removeAttribute("aria-activedescendant");
}

function selectOption(input, option) {
  input.value = option.dataset.name;
  getPickerElements(input).idInput.value = option.dataset.id;
  closeSuggestions(input);
  if ("navigate" in input.dataset) location.assign(option.dataset.href);
  input.dispatchEvent(new CustomEvent("picked", { bubbles: true, detail: option.dataset }));
}

const addPickerListener = (type, listener) =>
  document.addEventListener(type, (event) => event.target.dataset?.suggestionsUrl && listener(event.target, event), true);

addPickerListener("input", (input) => {
  getPickerElements(input).idInput.value = "";
  loadSuggestions(input);
});
addPickerListener("click", loadSuggestions);
addPickerListener("focusout", closeSuggestions);
addPickerListener("keydown", (input, event) => {
  const { list } = getPickerElements(input);
  if (list.hidden) return event.key === "ArrowDown" && loadSuggestions(input);
  const options = [...list.children];
  const active = options.findIndex((option) => option.ariaSelected === "true");
  if (event.key === "ArrowDown" || event.key === "ArrowUp") {
    const next = options.at(event.key === "ArrowDown" ? (active + 1) % options.length : Math.max(active, 0) - 1);
    for (const option of options) option.ariaSelected = option === next;
    input.setAttribute("aria-activedescendant", next.id);
    next.scrollIntoView({ block: "nearest" });
  } else if (event.key === "Enter" && active >= 0) selectOption(input, options[active]);
  else if (event.key === "Escape") closeSuggestions(input);
  else return;
  event.preventDefault();
  event.stopPropagation();
});

document.addEventListener("mousedown", (event) => {
  const option = event.target.closest(".picker [role=option]");
  if (!option) return;
  event.preventDefault();
  selectOption(option.closest(".picker").querySelector("[role=combobox]"), option);
});
