import { action } from "../actions.js";
import { read } from "../api.js";
import { h } from "../dom.js";
import { ago, capital, counted, dotted, number, unmarked } from "../format.js";
import { chooseModel } from "../model.js";
import { badge, button, card, cluster, empty, heading, medal, row, tile } from "../ui.js";

const TONES = { up: "good", connecting: "warn", standby: "muted", down: "bad", stopped: "bad" };
const QUEUES = {
  running: "turns in progress",
  unanswered: "messages accepted",
  unsent: "replies on their way",
  undelivered: "given up, and kept",
};

export const load = () => Promise.all([read("status"), read("outbox")]);

export function draw([{ model, platforms, queues, notes }, undelivered]) {
  const connected = Object.entries(platforms).map(platform);
  const advice = ["Run ", h("code", "talaria setup"), " to add Telegram, Slack, Discord or email."];
  return [
    heading("Health", "Platforms, queues and anything that did not get through."),
    h(
      ".tiles",
      Object.entries(QUEUES).map(([name, about]) =>
        tile(capital(name), number(queues[name]), about),
      ),
    ),
    h(
      ".columns",
      card(
        "Platforms",
        "",
        connected.length ? connected : empty("chat", "No platform is connected", advice),
      ),
      card("Assistant", "", [
        row({
          lead: medal("model"),
          title: model,
          end: cluster(button("Change", chooseModel, "quiet", { "data-key": "model" })),
        }),
        notes.map((note) => row({ detail: unmarked(note) })),
      ]),
    ),
    card(
      "Undelivered messages",
      undelivered.length > 1 && action("Retry all", "/outbox retry all"),
      undelivered.length
        ? undelivered.map(delivery)
        : empty(
            "review",
            "Everything has been delivered",
            "A message that a platform refuses is kept, and can be sent again from here.",
          ),
    ),
  ];
}

function platform([name, { state, reason }]) {
  return row({
    lead: medal("chat", TONES[state]),
    title: capital(name),
    detail: reason,
    end: cluster(badge(state, TONES[state])),
  });
}

function delivery({ id, platform, chat, state, tries, error, created_at }) {
  return row({
    title: [
      `${capital(platform)}, chat ${chat} `,
      state === "failed" ? badge("given up", "bad") : badge("still trying", "warn"),
    ],
    detail: dotted(error, counted(tries, "attempt"), ago(created_at)),
    end: cluster(action("Retry", `/outbox retry ${id}`)),
  });
}
