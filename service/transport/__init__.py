"""HTTP/1.1 connections for uvicorn, parsed by httptools.

uvicorn's own class copies a body three times and writes a reply's head and body apart. Ours is an
ordinary ASGI server that also offers each request's `Cycle` in the scope's extensions: with it
the app has the socket fill one buffer, and sends arrays from their own memory. The app also runs
on servers that lack it.
"""
