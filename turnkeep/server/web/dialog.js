// A modal form. On an error it stays open, with what was typed.

import { h } from "./dom.js";

/** `act` gets the values of the named controls. `kind` styles the button that submits. */
export function formDialog({ title, hint, fields, verb, kind = "primary" }, act) {
  const problem = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: `btn ${kind}` }, verb);
  const close = () => dialog.close();
  let busy = false;
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    try {
      await act(Object.fromEntries(new FormData(event.target)));
      close();
    } catch (error) {
      problem.textContent = error.message;
    }
    busy = false;
  }
  const dialog = h("dialog", { class: "prompt", "aria-label": title },
    h("form", { onsubmit, oninput: () => (problem.textContent = "") },
      h("h2", {}, title),
      hint && h("p", { class: "muted" }, hint),
      fields,
      problem,
      h("div", { class: "buttons" }, h("button", { type: "button", class: "btn", onclick: close }, "Back"), submit)));
  addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
}
