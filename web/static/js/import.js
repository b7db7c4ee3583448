// The import page: choosing a file discards the previous file's settings, and previews the new one.

const setup = document.getElementById("fact-setup");
const form = setup.closest("form");

form.elements.file.addEventListener("change", ({ target }) => {
  htmx.trigger(form, "htmx:abort");
  setup.replaceChildren();
  if (target.files.length) form.requestSubmit();
});
// The response replaces the settings, so an edit made during the request would be lost.
form.addEventListener("htmx:beforeSend", () => (setup.inert = true));
form.addEventListener("htmx:afterRequest", () => (setup.inert = false));
