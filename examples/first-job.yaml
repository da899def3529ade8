# The job of docs/start.md: one pod, no GPU and no operator. It reads slow storage with no loader workers.
#   kubectl create -f examples/first-job.yaml
#   kubectl zentune profile notes
apiVersion: batch/v1
kind: Job
metadata:
  name: notes
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
        command: [python, /scripts/train.py, --epochs=40, --num-workers=0]
        resources:
          requests: {cpu: 250m}
          limits: {cpu: 2, memory: 4Gi}
        volumeMounts:
        - {name: scripts, mountPath: /scripts}
      volumes:
      - name: scripts
        configMap: {name: notes}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: notes
data:
  train.py: |
    import argparse, time
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, Dataset

    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--num-workers", type=int, default=0)
    args = parser.parse_args()

    class Notes(Dataset):
        """Noisy recordings of twelve notes. The label is the note."""

        def __len__(self):
            return 4000

        def __getitem__(self, index):
            time.sleep(0.02)  # stands for a read from a network file system
            wave = torch.sin(torch.arange(128) * 0.3 * 2 ** (index % 12 / 12) + index)
            return torch.fft.rfft(wave + torch.randn(128)).abs(), index % 12

    class Net(nn.Sequential):
        def forward(self, spectra):
            time.sleep(0.1)  # stands for a real model's work on a GPU
            return super().forward(spectra)

    torch.set_num_threads(1)
    model = Net(nn.Linear(65, 48), nn.Tanh(), nn.Linear(48, 12))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
    loader = DataLoader(Notes(), 16, shuffle=True, num_workers=args.num_workers)
    for epoch in range(args.epochs):
        for spectra, notes in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(spectra), notes)
            loss.backward()
            optimizer.step()
        torch.save(model.state_dict(), "/tmp/notes.pt")
        print(f"epoch {epoch} loss={loss.item():.4f}", flush=True)
