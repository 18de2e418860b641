// A modal form. On an error it stays open, with what was typed.

import { h } from "./dom.js";

/** The button that opened a dialog may have been drawn again, or be gone. */
function focusLike(opener) {
  const name = (each) => each.ariaLabel ?? each.textContent;
  const main = document.querySelector("main");
  ([...(main?.querySelectorAll("button") ?? [])].find((each) => name(each) === name(opener)) ?? main)?.focus({ preventScroll: true });
}

/**
 * `act` gets the values of the named controls. `kind` styles the button that submits.
 * `ondismiss` is called when the person presses Back or Escape. Returns the form.
 */
export function formDialog({ title, hint, fields, verb, kind = "primary", ondismiss }, act) {
  const opener = document.activeElement;
  const problem = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: `btn ${kind}` }, verb);
  const close = () => dialog.close();
  function dismiss() {
    ondismiss?.();
    close();
  }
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
  const dialog = h("dialog", { class: "prompt", "aria-label": title, oncancel: dismiss },
    h("form", { onsubmit, oninput: () => (problem.textContent = "") },
      h("h2", {}, title),
      hint && h("p", { class: "muted" }, hint),
      fields,
      problem,
      h("div", { class: "buttons" }, h("button", { type: "button", class: "btn", onclick: dismiss }, "Back"), submit)));
  addEventListener("hashchange", close);
  dialog.addEventListener("close", () => {
    removeEventListener("hashchange", close);
    dialog.remove();
    if (document.activeElement === document.body) focusLike(opener);
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog.firstChild;
}
