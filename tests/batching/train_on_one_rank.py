"""One of the two processes of the DistributedDataParallel test: DATASET OUTPUT RANK."""

import json
import os
import sys
from pathlib import Path

import datasets
import torch

import tts_corpus as tc

folder, output, rank = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
torch.distributed.init_process_group("gloo", init_method=(output / "store").as_uri(), rank=rank, world_size=2)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(80, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
data = datasets.load_from_disk(folder)
epochs = []
for source in (data, data.to_iterable_dataset(num_shards=3)):
    loader = tc.to_torch(source, tc.Collator("hifigan"), batch_size=8, buffer_size=20)
    for _ in range(2):
        epochs.append([])
        for batch in loader:
            optimizer.zero_grad()
            model(batch["mel"]).square().mean().backward()
            optimizer.step()
            epochs[-1].append(batch["id"])

(output / f"{rank}.json").write_text(json.dumps({"epochs": epochs, "weights": model.module.weight.tolist()}))
torch.distributed.destroy_process_group()
