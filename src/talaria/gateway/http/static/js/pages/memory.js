import { act, action } from "../actions.js";
import { read } from "../api.js";
import { form } from "../dialogs.js";
import { h } from "../dom.js";
import { ago, dotted, number } from "../format.js";
import { icon } from "../icons.js";
import { explain } from "../proposal.js";
import {
  badge,
  body,
  button,
  card,
  cluster,
  empty,
  field,
  heading,
  meter,
  row,
  soft,
  words,
} from "../ui.js";

const NEARLY_FULL = 0.9;

export const load = () => read("memory");

export function draw(books) {
  return [
    heading(
      "Memory",
      "The facts that go into every conversation.",
      button([icon("plus"), "Add a fact"], add, "primary", { "data-key": "add" }),
    ),
    books.map(book),
  ];
}

function book({ title, size, limit, entries, audience }) {
  const advice =
    audience === "shared"
      ? "Facts for everyone who talks to this assistant, such as names, places and conventions."
      : "What it knows about you, such as how you like your answers. Nobody else sees these.";
  return card(
    title,
    soft(`${number(size)} of ${number(limit)} characters`),
    body(
      meter(
        size / limit,
        `How full ${title.toLowerCase()} is`,
        size / limit > NEARLY_FULL ? "warn" : "",
      ),
    ),
    entries.length ? entries.map(entry) : empty("memory", "Nothing here yet", advice),
  );
}

function entry({ id, text, state, everywhere, origin, created_at }) {
  const why = async () => explain("Why this is known", await read("memory why", id));
  return row({
    title: words(text),
    detail: dotted(
      origin === "human" ? "Written by hand" : "Learned",
      ago(created_at),
      everywhere && "follows you into rooms",
      state === "note" && "recalled when relevant",
    ),
    end: cluster(
      state === "withheld" && [
        badge("withheld by a scan", "bad"),
        action("Release", `/memory release ${id}`, "quiet"),
      ],
      button("Why", why, "quiet", { "data-key": `why ${id}` }),
      action("Forget", `/memory forget ${id}`, "quiet"),
    ),
  });
}

function add() {
  const text = h("textarea", {
    name: "text",
    rows: 3,
    required: true,
    placeholder: "We release on Tuesdays.",
  });
  form("Add a fact", field("Fact", text), "Save", (typed) => act(`/memory add ${typed.text}`));
}
