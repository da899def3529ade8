"""Only rank 1 waits for its data, and only its loss is not finite."""

import time

import torch

torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()


def collate(rows):
    time.sleep(0.1 * rank)
    return torch.stack(rows)


model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in torch.utils.data.DataLoader(torch.randn(160, 8), 4, collate_fn=collate):
    (model(batch).mean() * (float("nan") if rank else 1)).backward()
    torch.distributed.barrier()
    optimizer.step()
torch.distributed.destroy_process_group()
