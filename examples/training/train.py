"""Fits a line with DistributedDataParallel, and resumes from its checkpoint. Nothing here knows of Tasktier."""

import argparse
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a file that every rank can read")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--pause", type=float, default=0.1, help="seconds that a step takes")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    rank = dist.get_rank()
    line, first = torch.nn.Linear(1, 1), 0
    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        line.load_state_dict(saved["line"])
        first = saved["steps"]
        print(f"resuming at step {first}", flush=True)
    model = DistributedDataParallel(line)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

    for step in range(first, args.steps):
        # Each rank has data of its own, and the gradients are averaged.
        torch.manual_seed(step * dist.get_world_size() + rank)
        x = torch.randn(64, 1)
        loss = (model(x) - (3 * x + 2)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and (step + 1) % 10 == 0:
            partial = args.checkpoint.with_name(args.checkpoint.name + ".partial")
            torch.save({"line": line.state_dict(), "steps": step + 1}, partial)
            partial.replace(args.checkpoint)
            print(f"step {step + 1}: loss {loss.item():.6f}", flush=True)
        time.sleep(args.pause)

    print(f"y = {line.weight.item():.2f} x + {line.bias.item():.2f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
