import { profile, read } from "../api.js";
import { composer } from "../chat/composer.js";
import { log } from "../chat/log.js";
import { send } from "../chat/unsent.js";
import { closeDialogs, dialog } from "../dialogs.js";
import { fill, h } from "../dom.js";
import { ago } from "../format.js";
import { icon } from "../icons.js";
import { modelBanner } from "../model.js";
import { badge, button, cluster, empty, row } from "../ui.js";

const OPENINGS = [
  "What can you do?",
  "Remember that I prefer short answers",
  "Remind me in an hour to stretch",
];

export function mount(page, argument, signal) {
  const title = h("h1", "Chat");
  const writing = composer(signal);
  const welcome = h(
    ".welcome",
    h("img", { src: "static/icon.svg", alt: "", width: 52, height: 52 }),
    h("h2", "What shall we work on?"),
    h(
      "p",
      "I remember what you tell me and learn how you like things done. You can see every lesson, and undo it.",
    ),
    cluster(OPENINGS.map((text) => button(text, () => writing.set({ text, files: [] })))),
    h("p.soft", "Type / for commands."),
  );
  const onHistory = (history) =>
    fill(
      title,
      "Chat ",
      history.profile !== profile && badge(`with ${history.profile}`),
      history.private && badge("private", "warn"),
    );
  const header = h(
    "header",
    title,
    button([icon("jobs"), "Earlier"], showEarlier, "quiet"),
    button([icon("plus"), "New chat"], () => send("/new", { pressed: true }), "quiet"),
  );
  const conversation = log({ welcome, takeBack: writing.set, onHistory, signal });
  fill(page, h(".chat", header, conversation, h(".dock", modelBanner(signal), writing.element)));
  writing.open();
}

async function showEarlier() {
  const resume = (session) => () => {
    send(`/resume ${session.id}`, { pressed: true });
    closeDialogs();
  };
  const rows = (await read("sessions")).map((session) =>
    row({
      title: session.title,
      detail: ago(session.active_at),
      end: button("Resume", resume(session)),
    }),
  );
  dialog(
    "Earlier conversations",
    h(
      "div",
      rows.length
        ? rows
        : empty("chat", "None yet", "Your conversations on every platform are listed here."),
    ),
  );
}
