// A proposal: what it changes, what it rests on, and what can be done about it.
import { act, action } from "./actions.js";
import { read } from "./api.js";
import { dialog, form } from "./dialogs.js";
import { diff } from "./diff.js";
import { h } from "./dom.js";
import { ago, capital, dotted, unmarked } from "./format.js";
import { badge, button, cluster, field, medal, row, soft, words } from "./ui.js";

const ORIGINS = {
  human: "Written by",
  chat: "Learned from",
  review: "Learned in a review, from",
  rescue: "Learned from",
};
const FATES = {
  undone: "muted",
  rejected: "muted",
  superseded: "muted",
  refused: "bad",
  conflict: "warn",
};

export const family = (proposal) => (proposal.kind === "skill" ? "skills" : "memory");
export const decidedAt = (proposal) => proposal.decided_at ?? proposal.created_at;
export const newestFirst = (found) => found.toSorted((a, b) => decidedAt(b) - decidedAt(a));

export function byline({ origin, author, audience }) {
  const who = ORIGINS[origin] ? `${ORIGINS[origin]} ${author}` : `From the ${origin}`;
  return dotted(who, audience === "shared" ? "shared" : "private");
}

export function account(proposal) {
  const label = (file) => (proposal.kind === "skill" ? file.label : `Entry ${file.label}`);
  const quote = (said) =>
    h("blockquote", words(said.text), soft(dotted(said.author, ago(said.sent_at))));
  return [
    proposal.warnings.map((warning) => h("p.note.bad", `Read with care: it ${warning}.`)),
    proposal.reason && words(`Reason: ${proposal.reason}`),
    proposal.files.map((file) => diff({ ...file, label: label(file) })),
    proposal.evidence.length > 0 &&
      h(".stack", h("h3.soft", "Evidence"), proposal.evidence.map(quote)),
    proposal.evidence_erased && soft("Words that it rested on have since been erased."),
    proposal.annotations.map((line) => h("p.note.words", unmarked(line))),
  ];
}

/** Approve names the draft, so that it cannot approve what was amended after it was drawn. */
export function decisions(proposal) {
  const { id, draft, files } = proposal;
  return cluster(
    action("Approve", `/${family(proposal)} approve ${id} ${draft}`, "primary"),
    files.some((file) => file.after !== null) && button("Edit", () => edit(proposal)),
    action("Reject", `/${family(proposal)} reject ${id}`),
  );
}

/** A line of a timeline. */
export function decided(proposal, when, ...actions) {
  const fate = FATES[proposal.state];
  return row({
    lead: medal(family(proposal), fate ?? (proposal.kind === "skill" ? "warn" : "")),
    title: [
      capital(proposal.summary),
      " ",
      fate ? badge(proposal.state, fate) : proposal.undoes && badge("an undo"),
    ],
    detail: dotted(when, byline(proposal)),
    end: actions.length > 0 && cluster(actions),
  });
}

export function inspect(proposal) {
  const open = async () =>
    explain("What changed", [await read(`${family(proposal)} diff`, proposal.id)]);
  return (
    proposal.lessons.length > 0 &&
    button("Diff", open, "quiet", { "data-key": `diff ${proposal.id}` })
  );
}

export function undo(proposal) {
  const possible = proposal.state === "applied" && proposal.decidable;
  return possible && action("Undo", `/${family(proposal)} undo ${proposal.id}`, "quiet");
}

export function explain(title, found) {
  const told = (proposal) => [
    soft(
      dotted(
        byline(proposal),
        ago(decidedAt(proposal)),
        proposal.decided_by && `decided by ${proposal.decided_by}`,
      ),
    ),
    account(proposal),
  ];
  dialog(
    title,
    h(".stack", found.length ? found.map(told) : soft("Its history cannot be shown here.")),
    "wide",
  );
}

async function edit(shown) {
  // Asking for the diff makes this the draft that an edit may approve.
  const proposal = await read(`${family(shown)} diff`, shown.id);
  const files = proposal.files.filter((file) => file.after !== null);
  const skill = proposal.kind === "skill";
  const text = h(
    skill ? "textarea.code" : "textarea",
    { name: "text", rows: skill ? 18 : 4, required: true },
    files[0].after,
  );
  const pick = h(
    "select",
    { onchange: () => (text.value = files[pick.selectedIndex].after) },
    files.map((file) => h("option", file.label)),
  );
  const submit = () => {
    const label = skill || files.length > 1 ? `${files[pick.selectedIndex].label} ` : "";
    return act(`/${family(proposal)} edit ${proposal.id} ${label}${text.value}`);
  };
  const fields = [
    files.length > 1 && field("Rewrite one; the others land as they are", pick),
    field("Text", text),
  ];
  form("Edit, then approve", fields, "Approve this text", submit, skill ? "wide" : "");
}
