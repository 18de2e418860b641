"""Previews in a user's own tests, and in the check before a deploy."""

import pytest

from tests.governance.test_previews import Till
from turnkeep import App, Settings
from turnkeep.testing import Rig
from turnkeep.testing.regression import differences
from turnkeep.workers.deploy_check import check_deploy


def test_the_rig_shows_a_preview_and_a_recorded_tool_computes_none(env):
    till, settings = Till(), Settings.from_env()
    app = App(till.agent())
    with Rig(app, settings) as rig:
        turn = rig.send("Pay")
        assert rig.ask(turn).preview == "Pay 5 of 100."
        rig.restart()
        till.balance = 7
        rig.approve(turn)
        with pytest.raises(AssertionError, match=r"changed from 'Pay 5 of 100.'.*\nPay 5 of 7"):
            rig.result(turn)
        rig.approve(turn)
        rig.result(turn)
        looks = till.looks
        recording = rig.client.session("test").export("turnkeep")
        assert differences(app, recording, settings, approved=["pay"], recorded=["pay"]) == ""
    assert (till.paid, till.looks) == ([5], looks)


async def test_the_deploy_check_foretells_that_a_lost_preview_asks_again(tk, serve):
    till = Till()
    await till.start(tk, serve)
    assert (await check_deploy(App(till.agent()), tk, None)).findings == []
    (found,) = (await check_deploy(App(till.agent(preview=None)), tk, None)).findings
    assert (found.effect, till.looks) == ("asked_again", 1)
