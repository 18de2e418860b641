"""Each module has `engine(servers, **options)`, an async context manager that gives an object with

seed(session, size)    store a history; not timed
turn(session)          load the session, run the turn, save it; timed
stored(session)        the texts of the stored messages
"""
