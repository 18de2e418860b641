"""Each module has `engine(servers, **options)`, an async context manager that gives an object with

seed(session, size)    store a history; not timed
turn(session)          load the session, run the turn, save it; timed
approval(session)      send, see the request, approve it, and wait for the answer; timed
fan_out(session)       run the agents at once, and store their joined answers; timed
stored(session)        the texts of the stored messages
events(session)        the length of its workflow's history

An engine needs only the methods of the rows that it runs.
"""
