# A TrainJob on two nodes with no GPU, and its runtime, which holds the command.
#   kubectl create -f examples/trainjob.yaml
#   kubectl zentune tune trainjob/lines --flag micro-batch-size=4..64:x2 --maximize samples_per_second
# With PyTorch on this machine and no cluster, put `-f examples/trainjob.yaml --backend local` for the name.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata:
  name: lines
spec:
  mlPolicy:
    numNodes: 1
    torch: {}
  template:
    spec:
      replicatedJobs:
      - name: node
        template:
          metadata:
            labels:
              trainer.kubeflow.org/trainjob-ancestor-step: trainer
          spec:
            template:
              spec:
                containers:
                - name: node
                  image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
                  command: [torchrun, /scripts/train.py]
                  args: [--batch-size=64, --micro-batch-size=4]
                  resources:
                    requests: {cpu: 500m}
                    limits: {cpu: 1, memory: 2Gi}
                  volumeMounts:
                  - {name: scripts, mountPath: /scripts}
                volumes:
                - name: scripts
                  configMap: {name: lines}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lines
data:
  train.py: |
    import argparse, time
    import torch
    from torch import distributed, nn

    parser = argparse.ArgumentParser()
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--micro-batch-size", type=int)
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    distributed.init_process_group("gloo")
    ranks = distributed.get_world_size()

    torch.manual_seed(0)
    slope = torch.randn(64, 1)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 1)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    torch.manual_seed(distributed.get_rank())
    lap = time.perf_counter()
    for step in range(1, args.steps + 1):
        optimizer.zero_grad()
        # Gradients add up over the micro-batches, so their size changes the speed and not the result.
        for points in torch.randn(args.batch_size, 64).split(args.micro_batch_size):
            loss = (model(points) - points @ slope).square().sum() / args.batch_size
            loss.backward()
        optimizer.step()
        if step % 5 == 0 and distributed.get_rank() == 0:
            now = time.perf_counter()
            print(f"step {step} ranks={ranks} samples_per_second={5 * ranks * args.batch_size / (now - lap):.1f}")
            lap = now
    distributed.destroy_process_group()
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: lines
spec:
  runtimeRef: {name: lines, kind: TrainingRuntime}
  trainer:
    numNodes: 2
    numProcPerNode: 1
