import torch
from common import BATCH, Model, Slow, options

given = options()
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Model())
optimizer = torch.optim.SGD(model.parameters(), 0.01)
data = Slow(ranks=2)
sampler = torch.utils.data.DistributedSampler(data)
loader = torch.utils.data.DataLoader(data, BATCH, sampler=sampler, num_workers=given.workers)
for epoch in range(given.epochs):
    for step, batch in enumerate(loader):
        optimizer.zero_grad()
        loss = model(**batch)["loss"]
        loss.backward()
        optimizer.step()
        if step % 25 == 0:
            print(epoch, step, loss.item())
torch.distributed.destroy_process_group()
