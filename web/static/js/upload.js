// File uploads: drag and drop, progress, and clearing a preview when its form changes.

const dropzone = document.querySelector(".dropzone");
if (dropzone) {
  const input = dropzone.querySelector("input");
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    dropzone.classList.add("drag-over");
  });
  document.addEventListener("dragleave", () => dropzone.classList.remove("drag-over"));
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    dropzone.classList.remove("drag-over");
    input.files = event.dataTransfer.files;
    input.form.requestSubmit();
  });
  // Choosing the same file again must count as a change.
  input.form.addEventListener("htmx:afterRequest", () => (input.value = ""));
}

document.addEventListener("htmx:xhr:progress", ({ target, detail }) => {
  const bar = target.closest("form")?.querySelector("progress");
  if (!bar || !detail.total) return;
  bar.hidden = false;
  if (detail.loaded < detail.total) bar.value = detail.loaded / detail.total;
  else bar.removeAttribute("value");
});
document.addEventListener("htmx:afterRequest", ({ target }) => target.closest("form")?.querySelector("progress")?.setAttribute("hidden", ""));
document.addEventListener("input", ({ target }) => target.form?.querySelector("[data-report]")?.replaceChildren());
