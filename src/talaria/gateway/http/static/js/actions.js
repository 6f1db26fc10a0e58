// Buttons that run a command, and say what came of it.
import { run } from "./api.js";
import { form } from "./dialogs.js";
import { h, prose } from "./dom.js";
import { emit } from "./live.js";
import { button, toast } from "./ui.js";

export async function act(command) {
  try {
    const reply = await run(command);
    const undo = reply.buttons.flat().find((offer) => offer.label === "Undo");
    const gist = prose(reply.html).firstElementChild ?? "Done.";
    toast([gist, undo && action("Undo", undo.command)]);
  } finally {
    emit("changed");
  }
}

/** Its key lets the focus find it again when the page is drawn afresh. */
export function action(label, command, look) {
  return button(label, () => act(command), look, { "data-key": command });
}

/** For what cannot be undone. */
export function confirmed(label, command, question) {
  const ask = () => form(label, h("p", question), label, () => act(command));
  return button(label, ask, "quiet", { "data-key": command });
}
