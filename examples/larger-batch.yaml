# A job whose steps cost the same whatever their batch, as on a GPU that is far from full. It evaluates after
# each epoch. One pod, and no GPU.
#   kubectl create -f examples/larger-batch.yaml
#   kubectl zentune tune blobs --allow batch --guard 'eval_loss <= baseline * 1.1'
apiVersion: batch/v1
kind: Job
metadata:
  name: blobs
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
        command: [python, /scripts/train.py, --epochs=2, --batch-size=16]
        resources:
          requests: {cpu: 250m}
          limits: {cpu: 2, memory: 1Gi}
        volumeMounts:
        - {name: scripts, mountPath: /scripts}
      volumes:
      - name: scripts
        configMap: {name: blobs}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: blobs
data:
  train.py: |
    import argparse, time
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--batch-size", type=int)
    args = parser.parse_args()

    class Net(nn.Linear):
        def forward(self, points):
            time.sleep(0.15)  # stands for a real model's work on a GPU
            return super().forward(points)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    labels = torch.randint(10, (6000,))
    points = torch.randn(10, 16)[labels] + 2 * torch.randn(6000, 16)
    model = Net(16, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.04)
    loader = DataLoader(TensorDataset(points[:3200], labels[:3200]), args.batch_size, shuffle=True)
    for epoch in range(args.epochs):
        for inputs, targets in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(inputs), targets)
            loss.backward()
            optimizer.step()
        with torch.no_grad():
            loss = nn.functional.cross_entropy(model(points[3200:]), labels[3200:])
        print(f"epoch {epoch} eval_loss={loss:.4f}", flush=True)
