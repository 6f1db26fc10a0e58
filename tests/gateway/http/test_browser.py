"""The page in Chromium. The tests share one browser, and so one event loop."""

import asyncio
import re

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.conftest import echo
from tests.core.learning.teaching import Teacher, add, create, patch, view
from tests.fakes.model import FakeModel, Reply, ToolCall
from tests.fakes.model_hub import FakeHub
from tests.fakes.model_ollama import FakeOllama
from tests.fakes.telegram import FakeTelegram, Refusal
from tests.gateway.http.client import TOKEN
from tests.harness import MEMBER, STRANGER, WAIT, Gateway
from tests.programs import need

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=WAIT * 1000)

HTML = "<img src=x onerror=alert(1)>"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = need("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def gateway(tmp_path):
    async with FakeTelegram() as telegram, FakeModel(echo) as model:
        gateway = Gateway(tmp_path / "home", telegram, model)
        gateway.settings["http.token"] = TOKEN
        yield gateway
        await gateway.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, gateway):
    """It fails the test if a script fails, the policy blocks anything, or a request goes out."""
    context, faults = await browser.new_context(), []
    page = await context.new_page()
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(gateway.url) or faults.append(sent.url))
    yield page
    await context.close()
    assert not faults


async def visit(page, gateway, name=""):
    await page.goto(f"{gateway.url}/?token={TOKEN}#/{name}")


async def go(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(re.compile(f"^{name}"))


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def press(within, label):
    await within.get_by_role("button", name=label, exact=True).click()


async def test_signing_in_and_chatting(gateway, page):
    await gateway.start()
    await page.goto(gateway.url)
    await page.get_by_label("Token").fill(TOKEN)
    await page.keyboard.press("Enter")
    rest = asyncio.Event()
    gateway.model.script(Reply(f"It is **42** {HTML}", hold=rest))
    await say(page, f"What is it? {HTML}")
    assert TOKEN not in page.url
    await expect(page.locator(".draft strong")).to_have_text("42")
    await page.reload()
    await expect(page.locator(".draft strong")).to_have_text("42")
    rest.set()
    await expect(page.locator(".reply")).to_have_text(f"It is 42 {HTML}")
    await expect(page.locator(".said")).to_have_text([f"What is it? {HTML}"])

    gateway.model.script(ToolCall("send_file", {"path": "attachments/a.csv"}), "Here it is.")
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"month,sum\nMay,7\n"}
    await page.locator("input[type=file]").set_input_files(file)
    await say(page, "Send it back")
    async with page.expect_download() as download:
        await page.locator(".reply").get_by_role("link", name="a.csv").click()
    assert (await (await download.value).path()).read_bytes() == file["buffer"]

    gateway.model.script(add("Tea is at four."), "Noted.")
    await say(page, "Remember: Tea is at four.")
    await press(page, "Undo")
    await expect(page.locator(".command")).to_contain_text("Undone")


async def test_a_message_written_while_the_gateway_is_away_arrives_once(gateway, page):
    await gateway.start()
    await visit(page, gateway)
    await page.get_by_label("Message").wait_for()
    await gateway.stop()
    await say(page, "are you there")
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await gateway.start({"http.port": gateway.url.rpartition(":")[2]})
    await page.reload()
    await expect(page.locator(".reply")).to_have_text(["echo: are you there"])
    assert len(gateway.model.requests) == 1


async def test_a_download_is_shown_and_given_up_for_ollama(gateway, page, monkeypatch):
    gateway.home.mkdir()
    (gateway.home / "config.yaml").write_text("model: {provider: embedded, name: maker/big}")
    async with FakeHub() as hub, FakeOllama(lambda body: "from Ollama") as ollama:
        hub.repositories["maker/big"], hub.hold = {"m.gguf": bytes(4 << 20)}, asyncio.Event()
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(gateway.home))
        await gateway.start({key: None for key in gateway.settings if key.startswith("model.")})
        await visit(page, gateway)
        await expect(page.get_by_role("meter")).to_have_attribute("aria-valuenow", "50")
        await say(page, "hello")
        await press(page, "Use a key or Ollama")
        await page.get_by_label("Provider").select_option("ollama")
        await page.get_by_label("Address").fill(ollama.url)
        await press(page, "Connect")
        await expect(page.locator(".reply")).to_have_text("from Ollama")
        await expect(page.get_by_role("meter")).to_be_hidden()
        hub.hold.set()


async def test_approving_from_a_diff_editing_and_undoing(gateway, page):
    teacher = Teacher(await gateway.start())
    skill = teacher.skills / "release" / "SKILL.md"
    await visit(page, gateway, "review")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    await teacher.turn("Keep how we release", create())
    await expect(page.locator("blockquote")).to_contain_text("Keep how we release")  # no reload
    await press(page, "Edit")
    text = page.get_by_role("textbox")
    await text.fill((await text.input_value()).replace("the tests", "all the tests"))
    await press(page, "Approve this text")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert "Run all the tests." in skill.read_text()

    await teacher.turn("Sign the tags", view(), patch("Tag it.", "Sign and tag it."))
    await page.reload()
    old, new = page.locator("del"), page.locator("ins")
    await expect(old).to_have_text("2. Tag it.")
    await expect(new.locator("mark")).to_have_text("Sign and tag")
    left, right = await old.bounding_box(), await new.bounding_box()
    assert left["y"] == right["y"] and left["x"] < right["x"]
    await page.get_by_role("button", name="Approve").press("Enter")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert "Sign and tag it." in skill.read_text()

    await go(page, "Timeline")
    change = page.locator(".row", has_text="Change the skill")
    await press(change, "Undo")
    await expect(change.get_by_text("undone")).to_be_visible()
    assert "2. Tag it." in skill.read_text()


async def test_searching_finds_the_owners_words_alone(gateway, page):
    await Teacher(await gateway.start()).turn(f"The offsite is at the harbour {HTML}")
    await gateway.ask(MEMBER, "I dread the offsite")
    await visit(page, gateway, "search")
    await page.get_by_role("searchbox").fill("offsite 100%")
    await page.keyboard.press("Enter")
    await expect(page.locator("mark")).to_have_text(["offsite"])
    await expect(page.locator("main")).to_contain_text(f"harbour {HTML}")


async def test_every_page_acts_fits_a_phone_and_keeps_html_as_text(gateway, page):
    teacher = Teacher(await gateway.start())
    await teacher.turn("Keep it", create(description=f"Cut a {HTML}"))
    await teacher.command("/skills approve all")
    await teacher.turn("Release", view())
    await teacher.command("/good")
    await gateway.ask(
        STRANGER, "hello", **{"from": {"id": STRANGER, "is_bot": False, "first_name": HTML}}
    )
    await gateway.settle()
    gateway.telegram.fail_once("sendMessage", Refusal(403, HTML))
    gateway.telegram.say(MEMBER, "lost")
    await page.set_viewport_size({"width": 360, "height": 740})
    main = page.locator("main")

    async def shows(name, text):
        await page.evaluate("name => location.hash = name", f"#/{name}")
        await expect(main.get_by_role("heading", level=1)).to_contain_text(
            name.rpartition("/")[2], ignore_case=True
        )
        await expect(main).to_contain_text(text)
        assert await main.evaluate("main => main.scrollWidth <= main.clientWidth"), name

    await visit(page, gateway, "overview")
    await shows("overview", "1 message could not be delivered")
    await shows("health", HTML)
    await press(main, "Retry")
    await gateway.telegram.wait_for(MEMBER, "echo: lost")
    await shows("people", HTML)
    await press(main, "Admit")
    await gateway.telegram.wait_for(STRANGER, "You are in")
    await shows("memory", "0 of 2,200")
    await press(main, "Add a fact")
    await page.get_by_role("textbox").fill(f"Tea is at four {HTML}")
    await press(page, "Save")
    await shows("memory", HTML)
    await shows("jobs", "Nothing is scheduled")
    await press(main, "Add a job")
    await page.get_by_label("What to do").fill(f"Stretch {HTML}")
    await page.get_by_label("When").fill("now and then")
    await press(page, "Schedule")
    await expect(page.get_by_role("alert")).to_be_visible()
    await page.get_by_label("When").fill("0 9 * * 1")
    await press(page, "Schedule")
    await press(main, "Pause")
    await shows("jobs", f"Stretch {HTML} paused")
    await shows("timeline", HTML)
    await shows("skills", "100% good")
    await shows("skills/release", HTML)
    await expect(main.get_by_role("img", name="v1: 100%")).to_be_visible()
    await shows("spending", "Tokens by day")
    await press(page, "Menu")
    await go(page, "Chat")
