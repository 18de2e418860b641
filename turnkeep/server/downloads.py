"""Serves an attachment so that no browser runs it, whatever it holds or claims to be."""

from urllib.parse import quote

from fastapi import Response

from turnkeep.core.attachments import Attachment


def download(file: Attachment) -> Response:
    """Only PNG, JPEG, GIF and WebP keep their type. An SVG or an HTML file can hold a script."""
    name = quote(file.name or "attachment", safe="")
    return Response(
        file.content,
        media_type=file.media_type if file.kind == "image" else "application/octet-stream",
        headers={
            "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
            "Content-Security-Policy": "default-src 'none'; sandbox",
        },
    )
