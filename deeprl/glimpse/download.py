"""MNIST (LeCun, Cortes and Burges) and Fashion-MNIST (Xiao et al. 2017), fetched once into the user's cache."""

import os
from pathlib import Path
from typing import NamedTuple

import pooch

from deeprl.errors import UserError, unknown

FILES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


class Published(NamedTuple):
    url: str
    sha256: list[str]  # of each of FILES


PUBLISHED = {
    "MNIST": Published(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        [
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ],
    ),
    "FashionMNIST": Published(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        [
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ],
    ),
}


def spelling(typed: str) -> str:
    for name in PUBLISHED:
        if name.lower() == "".join(filter(str.isalnum, typed.lower())):
            return name
    raise unknown("set of images", typed, PUBLISHED, "algo=glimpse takes env=MNIST, env=FashionMNIST or data=FOLDER.")


def fetch(name: str) -> Path:
    """The folder that holds its files."""
    folder = Path(os.environ.get("DEEPRL_CACHE") or pooch.os_cache("deeprl"), name)
    url, hashes = PUBLISHED[name]
    for file, sha256 in zip(FILES, hashes, strict=True):
        try:
            pooch.retrieve(url + file, sha256, file, folder)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "SHA256" in str(error) else type(error).__name__
            raise UserError(
                f"Cannot download {url}{file} to {folder}: {cause}.\n"
                f"Put the four IDX files of {name} in a folder, gzipped or not, and add data=FOLDER."
            ) from None
    return folder
