"""Amazon Reviews 2023 as the CLEAR paper uses it: content is the rating, and style the category."""

import hashlib
import heapq
import html
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from unbraid.core.cache import cache_path, stamp
from unbraid.core.errors import UnbraidError, log
from unbraid.core.files import damaged, write_json
from unbraid.data.dataset import Categories, Dataset
from unbraid.data.texts import Texts, gist
from unbraid.datasets.downloads import Download, fetch
from unbraid.readers.tables import json_records

SAMPLED = 50_000
CATEGORIES = ("All_Beauty", "Digital_Music", "Handmade_Products", "Health_and_Personal_Care")
_ADDRESS = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023/raw/review_categories/"
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
Review = tuple[str, int, str]  # text, rating, category


def amazon_reviews() -> Dataset:
    """Loads a fixed sample of the four categories' reviews, drawn once and then cached."""
    paths = {category: fetch(_download(category)) for category in CATEGORIES}
    place = cache_path("reviews", SAMPLED, *map(stamp, paths.values())).with_suffix(".json")
    if not place.exists():
        log.info(f"Drawing {SAMPLED:,} reviews, once")
        write_json(place, _sample(paths))
    with damaged(place):
        texts, ratings, categories = zip(*json.loads(place.read_bytes()), strict=True)
    labels, styles = Categories.of(ratings), Categories.of(categories)
    return Dataset(Texts.of(texts), "amazon-reviews", labels=labels, styles=styles)


def _download(category: str) -> Download:
    older = (category, f"{category}_5", f"reviews_{category}", f"reviews_{category}_5")
    aliases = (f"{category}.jsonl", *(f"{n}.json{end}" for n in older for end in (".gz", "")))
    name = f"{category}.jsonl.gz"
    return Download("amazon-reviews", name, (_ADDRESS + name,), aliases=aliases)


def _sample(paths: Mapping[str, Path]) -> list[Review]:
    """Keeps the texts with the highest hashes: an even draw without repeats, in any order."""
    heap: list[tuple[bytes, Review]] = []
    kept: set[bytes] = set()
    for category, path in paths.items():
        for review in _reviews(path, category):
            words = gist(review[0]).encode("utf-8", "replace")
            rank = hashlib.blake2b(words, digest_size=8).digest()
            if rank not in kept and (len(heap) < SAMPLED or rank > heap[0][0]):
                kept.add(rank)
                heapq.heappush(heap, (rank, review))
                if len(heap) > SAMPLED:
                    kept.remove(heapq.heappop(heap)[0])
    return [review for _, review in sorted(heap)]


def _reviews(path: Path, category: str) -> Iterator[Review]:
    """Yields a file's reviews without their titles, since "Five Stars" gives the rating away."""
    found = False
    for record in json_records(path, encoding="utf-8"):
        rating = record.get("rating", record.get("overall"))
        body = str(record.get("text", record.get("reviewText")) or "")
        if rating in (1, 2, 3, 4, 5) and (text := html.unescape(_BREAK.sub("\n", body)).strip()):
            found = True
            yield text, int(rating), category
    if not found:
        raise UnbraidError(
            f"{path} holds no record with a rating and a text. Use the category's file of reviews, "
            "not its meta_ file."
        )
