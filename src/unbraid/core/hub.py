"""Asking the Hugging Face hub for a model, without loading it."""

WEIGHTS_FILE = "model.safetensors"


def why_unavailable(name: str) -> str | None:
    """Says why a model on the hub cannot be had. Loading it would take minutes to find out."""
    import huggingface_hub as hub

    try:
        if not isinstance(hub.try_to_load_from_cache(name, WEIGHTS_FILE), str):
            hub.get_hf_file_metadata(hub.hf_hub_url(name, WEIGHTS_FILE), timeout=5)
    except Exception:  # the hub's client raises many types
        return "It is not a folder here, and cannot be downloaded"
    return None
