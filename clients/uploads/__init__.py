"""Upload transforms: what happens to a message before it leaves its client."""

from clients.uploads.base import Upload

__all__ = ["Upload"]
