"""Each torch.distributed rank makes its own rows of one batch, through `start=`."""

import os
import socket
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

import specnest as sn

SPEC = {"image": sn.Spec((8, 8), "uint8"), "label": sn.Spec((), "int64", 0, 9)}
RANKS, ROWS = 2, 5


def work(rank, meeting_place):
    dist.init_process_group("gloo", meeting_place, rank=rank, world_size=RANKS)
    mine = sn.sample_spec_nest(SPEC, 7, (ROWS,), start=rank * ROWS, backend="torch")

    # Sampling needed no communication. The rest only shows that the shards fit together.
    whole = sn.sample_spec_nest(SPEC, 7, (RANKS * ROWS,), backend="torch")
    for key, leaf in mine.items():
        shards = [torch.empty_like(leaf) for _ in range(RANKS)]
        dist.all_gather(shards, leaf)
        assert torch.equal(torch.cat(shards), whole[key])
    print(f"rank {rank}: labels {mine['label'].tolist()} of {whole['label'].tolist()}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)  # loopback
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(work, (Path(folder, "store").as_uri(),), RANKS)
