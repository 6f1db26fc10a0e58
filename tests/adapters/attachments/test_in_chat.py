from tests.adapters.attachments.samples import image, pdf
from tests.fakes.model import Failure
from tests.fakes.telegram import Document
from tests.harness import OWNER


async def test_the_caption_of_a_file_past_a_limit_is_still_answered(gateway):
    await gateway.start({"attachments.max_pages": 1})
    report = Document(name="report.pdf", media_type="application/pdf", content=pdf("a", "b"))
    await gateway.ask(OWNER, "Read this", "echo: Read this", document=report)
    await gateway.settle()
    assert "report.pdf: It has 2 pages, and the limit is 1." in "\n".join(gateway.shown(OWNER))


async def test_the_sender_hears_when_the_model_cannot_see(gateway):
    await gateway.start()
    gateway.model.script(Failure(400, message="This model does not support image input"))
    photo = Document(name="cat.png", media_type="image/png", content=image((8, 8)))
    await gateway.ask(OWNER, "What is this?", "echo: What is this?", document=photo)
    await gateway.settle()
    assert any("see images" in text for text in gateway.shown(OWNER)), gateway.shown(OWNER)
