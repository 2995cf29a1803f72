"""Codecs with random weights, small enough to make in a moment."""

import torch
import transformers

SIZES = {
    "dac": {
        "encoder_hidden_size": 4,
        "decoder_hidden_size": 16,
        "downsampling_ratios": [4, 5, 8],
        "n_codebooks": 3,
        "codebook_size": 64,
        "sampling_rate": 16000,
    },
    "encodec": {
        "num_filters": 2,
        "hidden_size": 8,
        "num_lstm_layers": 1,
        "codebook_size": 64,
        "target_bandwidths": [0.9, 1.8, 3.6],
    },
}


def save_codec(folder, kind="dac", seed=0, **changes):
    """Returns the model that it has written to ``folder``."""
    torch.manual_seed(seed)
    model = transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, **SIZES[kind] | changes)
    )
    with torch.no_grad():
        # As they are initialised, the biases would drown the sound and every frame get the same code.
        for name, values in model.named_parameters():
            if "bias" in name:
                values.zero_()
        for name, values in model.named_buffers():
            if name.endswith("embed"):  # All on one sphere, so that none is nearest to every quiet frame.
                values.copy_(torch.nn.functional.normalize(torch.randn_like(values)) * 1e-3)
    model.save_pretrained(folder)
    return model.eval()


def upload(hub, name, folder):
    """Commit the folder's files to the stand-in Hub, and return the commit."""
    return hub.create(name).commit({path.name: path.read_bytes() for path in folder.iterdir()})
