import { act, action, confirmed } from "../actions.js";
import { read } from "../api.js";
import { form } from "../dialogs.js";
import { h } from "../dom.js";
import { ago, dotted, seconds } from "../format.js";
import { icon } from "../icons.js";
import {
  badge,
  button,
  card,
  cluster,
  empty,
  field,
  heading,
  medal,
  row,
  soft,
  words,
} from "../ui.js";

export const load = () => read("cron");

export function draw(jobs) {
  const advice =
    "Ask for one in chat, such as “every Monday at 9, summarise last week”, or add it here.";
  return [
    heading(
      "Jobs",
      "Reminders and reports that run by themselves.",
      button([icon("plus"), "Add a job"], add, "primary", { "data-key": "add" }),
    ),
    card("", "", jobs.length ? jobs.map(line) : empty("jobs", "Nothing is scheduled", advice)),
  ];
}

function line({
  id,
  name,
  prompt,
  schedule,
  timezone,
  state,
  next_run_at,
  last_run_at,
  last_status,
}) {
  const active = state === "scheduled";
  const named = !prompt.startsWith(name.replace(/…$/, "")); // or else the name is only the prompt's start
  return row({
    lead: medal("jobs", active ? "" : "muted"),
    title: [
      named ? h("b", name) : prompt,
      " ",
      !active && badge(state),
      " ",
      last_status === "failed" && badge("last run failed", "bad"),
      named && words(prompt),
    ],
    detail: dotted(
      `${schedule} (${timezone})`,
      next_run_at && `next ${ago(seconds(next_run_at))}`,
      last_run_at && `ran ${ago(seconds(last_run_at))}`,
    ),
    end: cluster(
      action("Run now", `/cron run ${id}`, "quiet"),
      state !== "completed" &&
        action(active ? "Pause" : "Resume", `/cron ${active ? "pause" : "resume"} ${id}`, "quiet"),
      confirmed("Remove", `/cron remove ${id}`, `“${name}” will not run again.`),
    ),
  });
}

function add() {
  const fields = [
    field("What to do", h("textarea", { name: "prompt", rows: 3, required: true })),
    field("When", h("input", { name: "when", required: true, placeholder: "every 2h" })),
    soft(
      "Such as “in 30m”, “every 2h” or the cron line “0 9 * * 1”. Results come to the web chat.",
    ),
  ];
  form("Add a job", fields, "Schedule", ({ when, prompt }) =>
    act(`/cron add "${when.replace(/["“”']/g, "")}" ${prompt}`),
  );
}
