# A plain Job, which needs no operator: two pods and no GPU. Its loader keeps the model waiting.
#   kubectl create -f examples/job.yaml
#   kubectl zentune tune job/waves
# With PyTorch on this machine and no cluster, put `-f examples/job.yaml --backend local` for the name.
apiVersion: batch/v1
kind: Job
metadata:
  name: waves
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      subdomain: waves-peers
      restartPolicy: Never
      containers:
      - name: train
        image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
        command: [torchrun, --nnodes=2, --node-rank=$(JOB_COMPLETION_INDEX), --master-addr=waves-0.waves-peers,
                  --master-port=29500, /scripts/train.py, --num-workers=0]
        resources:
          requests: {cpu: 500m}
          limits: {cpu: 2, memory: 2Gi}
        volumeMounts:
        - {name: scripts, mountPath: /scripts}
      volumes:
      - name: scripts
        configMap: {name: waves}
---
apiVersion: v1
kind: Service
metadata:
  name: waves-peers
spec:
  clusterIP: None
  selector: {job-name: waves}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: waves
data:
  train.py: |
    import argparse, time
    import torch
    from torch import distributed, nn
    from torch.utils.data import DataLoader, Dataset, DistributedSampler

    parser = argparse.ArgumentParser()
    parser.add_argument("--num-workers", type=int, default=0)
    args = parser.parse_args()
    distributed.init_process_group("gloo")

    class Waves(Dataset):
        """Sine waves. The label is the frequency."""

        def __len__(self):
            return 12800

        def __getitem__(self, index):
            time.sleep(0.005)  # as a read from remote storage would
            return torch.sin(torch.linspace(0, 6, 64) * (index % 5 + 1) + index), index % 5

    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5)))
    optimizer = torch.optim.Adam(model.parameters())
    for waves, labels in DataLoader(Waves(), 16, sampler=DistributedSampler(Waves()), num_workers=args.num_workers):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(waves), labels).backward()
        optimizer.step()
    distributed.destroy_process_group()
