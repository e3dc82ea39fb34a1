"""Upload transforms: what happens to a message before it leaves its client."""

from clients.uploads.base import Upload
from clients.uploads.clip import Clip
from clients.uploads.feedback import Compressor
from clients.uploads.quantized import QSGD, Sign
from clients.uploads.sparse import RandK, TopK

__all__ = ["COMPRESSORS", "QSGD", "Clip", "Compressor", "RandK", "Sign", "TopK", "Upload"]

COMPRESSORS: dict[str, type[Upload]] = {"top_k": TopK, "rand_k": RandK, "qsgd": QSGD, "sign": Sign}
