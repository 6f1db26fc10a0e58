// Messages that the gateway has not accepted yet. Each keeps its id, so sending it again is safe.
import { profile, request, Unreachable } from "../api.js";
import { emit, on } from "../live.js";

const RETRY_MS = 2000;
const STORE = `unsent:${profile}`;
const MOST_STORED = 1e6; // characters; a browser keeps only a few megabytes

export const unsent = JSON.parse(sessionStorage.getItem(STORE) ?? "[]");
let sending = false;

export function send(text, { files = [], pressed = false } = {}) {
  const id = [...crypto.getRandomValues(new Uint32Array(3))]
    .map((part) => part.toString(36))
    .join("");
  unsent.push({ id, text, files, pressed });
  changed();
  flush();
}

export function drop(message) {
  unsent.splice(unsent.indexOf(message), 1);
  changed();
}

async function flush() {
  if (sending) return;
  sending = true;
  for (let message; (message = unsent.find((each) => !each.accepted && !each.refusal)); changed()) {
    try {
      await request("chat", { body: bodyOf(message) });
      message.accepted = true;
    } catch (error) {
      if (error instanceof Unreachable)
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      else message.refusal = error.message;
    }
  }
  sending = false;
}

function bodyOf({ id, text, files, pressed }) {
  if (!files.length) return { id, text, pressed };
  const form = new FormData();
  form.append("id", id);
  form.append("text", text);
  for (const file of files) form.append("file", file);
  return form;
}

function changed() {
  const kept = JSON.stringify(unsent.filter((each) => !each.accepted && !each.files.length));
  if (kept.length < MOST_STORED) sessionStorage.setItem(STORE, kept);
  emit("unsent");
}

on("open", flush);
flush();
addEventListener("beforeunload", (event) => {
  if (unsent.some((each) => each.files.length && !each.accepted)) event.preventDefault();
});
