// Keys typed while an editor or dialog loads go into its focused field, instead of acting as shortcuts.

let pending = null;

document.addEventListener("htmx:beforeRequest", ({ detail }) => {
  if (detail.requestConfig.verb !== "get" || !detail.target.matches(".editor, #dialog")) return;
  const state = (pending = { text: "", xhr: detail.xhr, container: detail.target });
  detail.xhr.addEventListener("loadend", () => {
    if (pending !== state) return;
    pending = null;
    const field = detail.xhr.status === 200 && state.container.querySelector("input[autofocus]");
    if (!field) return;
    field.focus();
    field.select();
    if (!state.text) return;
    field.setRangeText(state.text, 0, field.value.length, "end");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });
});

window.addEventListener(
  "keydown",
  (event) => {
    if (!pending || event.ctrlKey || event.metaKey || /^F\d/.test(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    if (event.key === "Escape") pending.xhr.abort();
    else if (event.key === "Backspace") pending.text = pending.text.slice(0, -1);
    else if ([...event.key].length === 1 && !event.repeat) pending.text += event.key;
  },
  true,
);
