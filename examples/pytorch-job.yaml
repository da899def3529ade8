# A PyTorch job for a cluster, with two replicas and no GPU. Its threads and loader do not suit its CPU limit.
#   kubectl create -f examples/pytorch-job.yaml
#   kubectl zentune tune shapes
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: shapes
spec:
  nprocPerNode: "1"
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
              export OMP_NUM_THREADS=4  # copied from a larger machine
              torchrun /scripts/train.py \
                --steps 200 \
                --num-workers 4
            resources:
              requests: {cpu: 500m}
              limits: {cpu: 1, memory: 2Gi}
            volumeMounts:
            - {name: scripts, mountPath: /scripts}
          volumes:
          - name: scripts
            configMap: {name: shapes}
    Worker: *replica
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: shapes
data:
  train.py: |
    import argparse, time
    import torch
    from torch import distributed, nn
    from torch.utils.data import DataLoader, Dataset, DistributedSampler

    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--num-workers", type=int, default=0)
    args = parser.parse_args()
    distributed.init_process_group("gloo")
    batch = 32 * distributed.get_world_size()

    class Squares(Dataset):
        """Noisy pictures. The label is the size of the square in each."""

        def __len__(self):
            return batch * args.steps

        def __getitem__(self, index):
            picture = torch.rand(1, 32, 32, generator=torch.Generator().manual_seed(index))
            label, corner = index % 7, index % 13
            picture[:, corner : corner + 2 * label + 4, corner : corner + 2 * label + 4] += 1
            return picture, label

    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(
        nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU(),
        nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, 7)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    loader = DataLoader(Squares(), 32, sampler=DistributedSampler(Squares()), num_workers=args.num_workers)
    start = lap = time.perf_counter()
    for step, (pictures, labels) in enumerate(loader, 1):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(pictures), labels)
        loss.backward()
        optimizer.step()
        if step % 5 == 0 and distributed.get_rank() == 0:
            now = time.perf_counter()
            print(f"step {step} loss={loss.item():.4f} samples_per_second={5 * batch / (now - lap):.1f}")
            lap = now
    print(f"Elapsed time: {time.perf_counter() - start:.2f} seconds")
    distributed.destroy_process_group()
