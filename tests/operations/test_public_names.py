from tests.operations import surface


def test_no_public_name_is_removed_renamed_or_moved():
    current = surface.current()
    # A required parameter may gain a default.
    gone = sorted(surface.pinned() - current - {name.replace("=)", ")") for name in current})
    assert not gone, "Users rely on these; put them back:\n" + "\n".join(gone)


def test_every_public_name_is_pinned():
    new = sorted(surface.current() - surface.pinned())
    assert not new, "If these are meant to stay for ever, run `make names`:\n" + "\n".join(new)
