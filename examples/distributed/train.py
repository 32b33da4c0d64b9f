"""Fits a linear model to data that is split between the ranks, averaging their gradients."""

import torch
import torch.distributed as dist

import remotetrial as rt

STEPS = 50

dist.init_process_group("gloo")  # reads RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT
rank, world = dist.get_rank(), dist.get_world_size()
lr = rt.params().get("lr", 0.1)

# A rank's share shows only one of the weights, so no rank could find them all alone.
truth = torch.arange(1.0, world + 1)
inputs = torch.zeros(256, world)
inputs[:, rank] = 2 * torch.randn(256, generator=torch.Generator().manual_seed(rank))
targets = inputs @ truth

weights = torch.zeros(world, requires_grad=True)
for _ in range(STEPS):
    loss = (inputs @ weights - targets).square().mean()
    [gradient] = torch.autograd.grad(loss, weights)
    dist.all_reduce(gradient)
    with torch.no_grad():
        weights -= lr * gradient / world

error = (weights.detach() - truth).abs().max()
print(f"rank {rank} of {world}: the weights are off by {error:.4f}")
if rank == 0:
    rt.report(error)
dist.destroy_process_group()
