# A script with no options, so each of its faults has to be mended in its code. One pod, and no GPU.
#   kubectl create -f examples/plain-script.yaml
#   kubectl zentune tune spirals
apiVersion: batch/v1
kind: Job
metadata:
  name: spirals
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
        command: [python, /scripts/train.py]
        resources:
          requests: {cpu: 250m}
          limits: {cpu: 2, memory: 2Gi}
        volumeMounts:
        - {name: scripts, mountPath: /scripts}
      volumes:
      - name: scripts
        configMap: {name: spirals}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: spirals
data:
  train.py: |
    import gc, math, time
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, Dataset

    class Spirals(Dataset):
        """Points on three spirals. The label is the spiral."""

        def __len__(self):
            return 6400

        def __getitem__(self, index):
            time.sleep(0.01)  # stands for a read from a network file system
            radius = index / len(self)
            angle = 4 * radius + 2 * math.pi * (index % 3) / 3
            return radius * torch.tensor([math.sin(angle), math.cos(angle)]), index % 3

    class Net(nn.Sequential):
        def forward(self, points):
            time.sleep(0.06)  # stands for a real model's work on a GPU
            return super().forward(points)

    torch.set_num_threads(1)
    model = Net(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(Spirals(), batch_size=16, shuffle=True)
    for points, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(points), labels).backward()
        optimizer.step()
        gc.collect()
