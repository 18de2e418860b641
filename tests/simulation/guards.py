"""The state and guards of the scenarios that have them."""

from pydantic import BaseModel

from turnkeep import Guard, Reject, Retry

SECRET = "hush"


class Done(BaseModel):
    tags: list[int] = []


def is_barred(args):
    """Some calls as the model makes them, and some only as a person edits them."""
    return args["tag"] % 7 == 3 or (args["cents"] == 7 and args["tag"] % 2 == 0)


class Checks(Guard):
    def __init__(self, faults):
        self._faults = faults

    async def message(self, ctx, text):
        await self._faults.travel()
        if text.endswith(" 2"):
            raise Reject("Enough.")
        return text.removeprefix(f"{SECRET} ")

    async def call(self, ctx, tool, args):
        await self._faults.travel()
        if "tag" in args and is_barred(args):
            raise Reject("Barred.")

    async def result(self, ctx, tool, text):
        await self._faults.travel()
        return text.removeprefix(f"{SECRET} ")

    async def answer(self, ctx, output):
        await self._faults.travel()
        if SECRET in output:
            raise Retry("Not that.")
