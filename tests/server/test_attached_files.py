"""Files in POST /v1/turns."""

from turnkeep import Agent, Attachment
from turnkeep.testing import ScriptedModel


async def test_a_turn_takes_files_in_base64_and_never_by_address(tk, serve, caller):
    await serve(Agent("eye", model=ScriptedModel("A cat.")))
    http, cat = await caller("ana", "sender"), Attachment.from_bytes(b"\x89PNG.", name="cat.png")
    body = {"session": "s", "text": "Look"}
    by_path = {"data": "file:///cat.png", "media_type": "image/png"}
    refused = await http.post("/turns", json={**body, "attachments": [by_path]})
    assert refused.is_client_error
    assert "base64" in refused.text
    sent = await http.post("/turns", json={**body, "attachments": [cat.model_dump()]})
    await tk.turn(sent.json()["id"]).result(timeout=60)
    assert (await tk.session("s").messages())[0].attachments == [cat]
