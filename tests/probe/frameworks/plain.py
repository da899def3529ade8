import torch
from common import BATCH, Model, Slow, options

given, model = options(), Model()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(Slow(), BATCH, num_workers=given.workers)
for _ in range(given.epochs):
    for batch in loader:
        optimizer.zero_grad()
        model(**batch)["loss"].backward()
        optimizer.step()
