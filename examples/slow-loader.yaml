# A DistributedDataParallel job with two replicas and no GPU. It reads slow storage with no loader workers,
# prints only its loss, and would run for about an hour.
#   kubectl create -f examples/slow-loader.yaml
#   kubectl zentune tune tones
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: tones
spec:
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
          - name: pytorch
            image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
            command:
            - bash
            - -c
            - |
              python /scripts/train.py \
                --epochs 9 \
                --batch-size 16 \
                --num-workers 0
            resources:
              requests: {cpu: 250m}
              limits: {cpu: 1, memory: 2Gi}
            volumeMounts:
            - {name: scripts, mountPath: /scripts}
          volumes:
          - name: scripts
            configMap: {name: tones}
    Worker: *replica
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tones
data:
  train.py: |
    import argparse, time
    import torch
    from torch import distributed, nn
    from torch.utils.data import DataLoader, Dataset, DistributedSampler

    parser = argparse.ArgumentParser()
    parser.add_argument("--epochs", type=int, default=9)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--num-workers", type=int, default=0)
    args = parser.parse_args()

    class Tones(Dataset):
        """Noisy recordings of twelve notes. The label is the note."""

        def __len__(self):
            return 16000

        def __getitem__(self, index):
            time.sleep(0.05)  # stands for a read from a network file system
            note = index % 12
            wave = torch.sin(torch.arange(128) * 0.3 * 2 ** (note / 12) + index)
            return torch.fft.rfft(wave + torch.randn(128)).abs(), note

    torch.set_num_threads(1)
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(65, 48), nn.Tanh(), nn.Linear(48, 12)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.001)
    sampler = DistributedSampler(Tones())
    loader = DataLoader(Tones(), args.batch_size, sampler=sampler, num_workers=args.num_workers)
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        for spectra, notes in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(spectra), notes)
            loss.backward()
            optimizer.step()
        if distributed.get_rank() == 0:
            print(f"epoch {epoch} loss={loss.item():.4f}", flush=True)
    distributed.destroy_process_group()
