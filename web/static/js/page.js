// Behaviour of every page: form errors, dialogs, tabs, filters and copy buttons.

export function showError(sourceElement, message) {
  const errorElement = sourceElement?.closest("form")?.querySelector(".error") ?? sourceElement?.closest(".card")?.querySelector(":scope > .error");
  if (!errorElement) return showToast(message);
  errorElement.textContent = message;
  errorElement.hidden = false;
  errorElement.scrollIntoView({ block: "nearest" });
}

export function showToast(message) {
  const element = document.getElementById("toast");
  element.querySelector("span").textContent = message;
  element.querySelector("form")?.remove();
  element.hidden = false;
}

export const NETWORK_ERROR_MESSAGE = "The server did not answer, so this may not have been saved. Try again.";

// Send the HX-Request header, so that an error response is plain text.
export async function request(url, options = {}) {
  const response = await fetch(url, { ...options, headers: { "HX-Request": "true" } }).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(NETWORK_ERROR_MESSAGE);
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const isTyping = (event) =>
  event.ctrlKey || event.metaKey || event.altKey ||
  event.target.matches("input:not([type=checkbox]), select, textarea") || event.target.closest("dialog, .editor");

const addListener = (type, listener) => document.addEventListener(type, listener);

addListener("htmx:beforeRequest", ({ target }) => target.closest("form")?.querySelector(".error")?.setAttribute("hidden", ""));
addListener("htmx:responseError", ({ target, detail }) => showError(target, detail.xhr.responseText));
addListener("htmx:sendError", ({ target }) => showError(target, NETWORK_ERROR_MESSAGE));
addListener("htmx:afterSwap", ({ target }) => target.id === "dialog" && !target.open && target.showModal());
addListener("change", ({ target }) => target.closest("[data-auto-submit]") && target.form.requestSubmit());

addListener("click", async ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if ("close" in button.dataset) {
    const editor = button.closest(".editor");
    if (editor) editor.replaceChildren();
    else if (button.closest("dialog")) button.closest("dialog").close();
    else button.parentElement.hidden = true;
  }
  if ("showTab" in button.dataset) {
    for (const tab of button.parentElement.children) {
      tab.ariaPressed = tab === button;
      document.getElementById(tab.dataset.showTab).hidden = tab !== button;
    }
  }
  if ("swapFields" in button.dataset) {
    const { elements } = button.form;
    for (const part of ["", "_id", "_class"]) {
      const [one, other] = [elements[`subject${part}`], elements[`object${part}`]];
      if (one && other) [one.value, other.value] = [other.value, one.value];
    }
  }
  if ("copy" in button.dataset) {
    // The clipboard needs HTTPS or localhost. Elsewhere the text is left selected.
    getSelection().selectAllChildren(button.previousElementSibling);
    await navigator.clipboard?.writeText(button.previousElementSibling.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  }
});

addListener("keydown", (event) => {
  if (event.key === "/" && !isTyping(event)) {
    event.preventDefault();
    document.getElementById("find")?.focus();
  }
});

document.querySelector(".tabs [aria-current]")?.scrollIntoView({ block: "nearest" });

const flashMessage = document.getElementById("toast");
if (flashMessage && !flashMessage.hidden && !flashMessage.querySelector("form")) setTimeout(() => (flashMessage.hidden = true), 5000);
