"""The rig and the regression check, on this run's servers. test_plugin.py covers the fixtures."""

from pydantic_ai.toolsets import FunctionToolset

from turnkeep import Agent, App, Settings, Toolset
from turnkeep.testing import Rig, call
from turnkeep.testing.regression import differences


def test_a_toolset_with_a_queue_of_its_own_runs_on_the_rigs_worker(env):
    def pay() -> str:
        return "paid"

    app = App(Agent("a", model="test", tools=[Toolset(FunctionToolset([pay]), task_queue="bank")]))
    with Rig(app, Settings.from_env(), models={"a": [call("pay"), "Done."]}, timeout=10) as rig:
        assert rig.result(rig.send("Pay")).output == "Done."
        assert rig.client.session("test").messages()[2].text == "paid"
    assert app.first.toolsets[0]._task_queue == "bank"


def test_a_regression_check_keeps_apart_from_a_running_rig(env):
    app, settings = App(Agent("a", model="test")), Settings.from_env()
    with Rig(app, settings, models={"a": ["A cat."]}) as rig:
        rig.result(rig.send("What is it?"))
        assert differences(app, rig.client.session("test").export("turnkeep"), settings) == ""
        assert [each.id for each in rig.client.sessions.list()] == ["test"]
