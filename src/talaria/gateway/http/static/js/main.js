// Shows the page that the address names. A page's module is fetched when it is first opened.
// It offers `load(argument)` and `draw(data, argument)`, and is then kept up to date here;
// or `mount(element, argument, signal)`, and looks after itself.
import { closeDialogs } from "./dialogs.js";
import { fill, h } from "./dom.js";
import { connect, on } from "./live.js";
import { drawShell, markCurrent, PAGES } from "./shell.js";
import { card, empty } from "./ui.js";

const page = document.getElementById("page");
let visit = new AbortController();

async function route() {
  const [, wanted, ...rest] = location.hash.split("/");
  const name = PAGES.includes(wanted) ? wanted : "chat";
  visit.abort();
  const { signal } = (visit = new AbortController());
  closeDialogs();
  markCurrent(name);
  page.ariaBusy = "true";
  try {
    const argument = decodeURIComponent(rest.join("/"));
    const module = await import(`./pages/${name}.js`);
    if (signal.aborted) return;
    page.focus();
    await (module.mount
      ? module.mount(page, argument, signal)
      : keepDrawn(module, argument, signal));
    if (!signal.aborted) page.scrollTop = 0;
  } catch (error) {
    if (signal.aborted) return;
    fill(
      page,
      h(".sheet", card("", "", empty("health", "This page could not be shown", error.message))),
    );
    on("open", () => location.reload(), signal); // a module that failed to load stays failed
  }
  if (!signal.aborted) page.ariaBusy = null;
}

async function keepDrawn(module, argument, signal) {
  let [shown, asked] = ["", 0];
  const refresh = async () => {
    const turn = ++asked;
    const data = await module.load(argument);
    if (signal.aborted || (shown && turn !== asked) || shown === JSON.stringify(data)) return;
    shown = JSON.stringify(data);
    const [focused, top] = [document.activeElement, page.scrollTop];
    const inside = page.contains(focused);
    fill(page, h(".sheet", module.draw(data, argument)));
    const again = [...page.querySelectorAll("[data-key]")].find(
      (each) => each.dataset.key === focused.dataset.key,
    );
    if (inside) (again ?? page).focus({ preventScroll: true });
    page.scrollTop = top;
  };
  on("changed", () => refresh().catch(() => {}), signal); // what is shown stays until the next change
  await refresh();
}

const address = new URL(location);
address.searchParams.delete("token");
history.replaceState(null, "", address);
document.getElementById("skip").onclick = () => page.focus();
addEventListener("hashchange", route);
drawShell();
connect();
route();
