"""Texts as embeddings, for a model that has a text tower."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from weak_disentangle.backbones import hub, store
from weak_disentangle.errors import UserError
from weak_disentangle.io.text import tidy


def embed(model: hub.ModelFiles, texts: Sequence[str]) -> np.ndarray:
    """(n, width), each of length 1. The tower is loaded only if a text is not in the cache."""
    tower, width = model.text, model.vision.hidden_size
    assert tower is not None
    scope = [model.sha256, hub.checksum(model.folder / hub.TOKENIZER), repr(tower)]
    known = store.Store("texts", scope)
    contents = {text: known.get(store.digest(text)) or b"" for text in texts}
    if new := [text for text, content in contents.items() if not content]:
        ids = _tokenize(model, new, tower.max_position_embeddings)
        with model.open() as read:
            embeddings = tower.embed(read, ids, width)
        for text, embedding in zip(new, embeddings.astype("<f4"), strict=True):
            contents[text] = embedding.tobytes()
            known.put(store.digest(text), contents[text])
    joined = bytearray().join(contents[text] for text in texts)
    return np.frombuffer(joined, "<f4").reshape(len(texts), width)


def _tokenize(model: hub.ModelFiles, texts: Sequence[str], length: int) -> np.ndarray:
    """(n, length). The model was trained on lower case. "<eos>" in a text stays five letters."""
    import tokenizers

    path = model.folder / hub.TOKENIZER
    try:
        tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # It raises nothing narrower.
        raise UserError(f"{path} is damaged ({error}). Copy it again.") from None
    plain = [tidy(text).lower() for text in texts]
    # Both interfaces are in use: transformers, if it is installed, holds tokenizers below 1.
    if hasattr(tokenizer, "compile"):
        tokenizer = tokenizer.compile()
        encodings = tokenizer.encode_batch(
            plain, encode_special_tokens=True, padding=None, truncation=None
        )
    else:
        tokenizer.encode_special_tokens = True
        tokenizer.no_padding()
        tokenizer.no_truncation()
        encodings = tokenizer.encode_batch(plain)
    if (padding := tokenizer.token_to_id("<pad>")) is None:
        raise UserError(f"{path} has no token <pad>, so it is not a tokenizer of SigLIP 2.")
    ids = np.full((len(texts), length), padding)
    for row, text, encoding in zip(ids, texts, encodings, strict=True):
        if len(encoding.ids) > length:
            raise UserError(
                f"The text {text[:60] + '...'!r} is too long for {model.name}: it makes "
                f"{len(encoding.ids):,} tokens, and the limit is {length}, or about "
                f"{3 * length // 4} English words. Shorten it: a few words work best."
            )
        row[: len(encoding.ids)] = encoding.ids
    return ids
