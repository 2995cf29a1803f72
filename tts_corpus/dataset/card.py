"""README.md: the dataset card, whose YAML tells ``load_dataset`` which shards to read."""

from typing import Any

import yaml

from tts_corpus.dataset.columns import Feature
from tts_corpus.dataset.manifest import Manifest


def render_card(manifest: Manifest) -> str:
    """The same manifest always gives the same card."""
    metadata = yaml.safe_dump(_loading_metadata(manifest), sort_keys=False, allow_unicode=True)
    return f"---\n{metadata}---\n"


def _loading_metadata(manifest: Manifest) -> dict[str, Any]:
    """Shards are listed by name, never by pattern: that is what makes the loader's cache notice a rebuild."""
    configs, infos = [], []
    for name, features in manifest.features.items():
        splits = dict.fromkeys(shard.split for shard in manifest.shards_of(name))
        shards = {split: manifest.shards_of(name, split) for split in splits}
        files = [{"split": split, "path": [shard.path for shard in own]} for split, own in shards.items()]
        sizes = [
            {"name": split, "num_bytes": sum(s.bytes for s in own), "num_examples": sum(s.rows for s in own)}
            for split, own in shards.items()
        ]
        described = [{"name": column, **_feature_yaml(feature)} for column, feature in features.items()]
        configs.append({"config_name": name, "data_files": files})
        infos.append({"config_name": name, "features": described, "splits": sizes})
    return {"configs": configs, "dataset_info": infos}


def _feature_yaml(feature: Feature) -> dict[str, Any]:
    if feature["_type"] == "Audio":
        return {"dtype": {"audio": {"decode": False}}}
    if feature["_type"] == "Sequence":
        return {"sequence": feature["feature"]["dtype"]}
    if feature["_type"] == "Array2D":
        return {"dtype": {"array2_d": {"shape": list(feature["shape"]), "dtype": feature["dtype"]}}}
    return {"dtype": feature["dtype"]}
