import { h } from "./dom.js";
import { button, cluster, iconButton } from "./ui.js";

export function closeDialogs() {
  for (const open of document.querySelectorAll("dialog")) open.close();
}

export function dialog(title, content, look = "") {
  closeDialogs();
  const element = h(
    `dialog.${look}`,
    { "aria-label": title, onclose: () => element.remove() },
    h("header", h("h2", title), iconButton("close", "Close", closeDialogs)),
    content,
  );
  document.body.append(element);
  element.showModal();
  element.querySelector("input, textarea, select")?.focus();
}

/** `submit` gets the fields by name. If it throws, the form stays open with all that was typed. */
export function form(title, fields, label, submit, look) {
  const problem = h("p.note.bad", { role: "alert", hidden: true });
  const confirm = h("button.button.primary", label);
  const element = h(
    "form.stack",
    fields,
    problem,
    cluster(confirm, button("Cancel", closeDialogs)),
  );
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(Object.fromEntries(new FormData(element)));
      element.closest("dialog").close();
    } catch (error) {
      Object.assign(problem, { hidden: false, textContent: error.message });
    }
    confirm.disabled = false;
  });
  dialog(title, element, look);
}
