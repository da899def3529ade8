# A small model that waits for slow storage. It needs NumPy alone, and runs with no cluster:
#   kubectl zentune tune -f examples/quickstart.yaml --backend local
apiVersion: batch/v1
kind: Job
metadata:
  name: quickstart
  annotations:
    # The same as: --flag readers=1,2,4,8
    zenith-tune/optimization-config: |
      variables:
        - {name: readers, type: categorical, choices: [1, 2, 4, 8], target_flag: readers}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
        command: [python, /scripts/train.py, --steps=100, --readers=1]
        env:
        - {name: OMP_NUM_THREADS, value: "1"}
        resources:
          requests: {cpu: 250m}
        volumeMounts:
        - {name: scripts, mountPath: /scripts}
      volumes:
      - name: scripts
        configMap: {name: quickstart}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: quickstart
data:
  train.py: |
    import argparse, time
    from concurrent.futures import ThreadPoolExecutor
    import numpy as np

    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int)
    parser.add_argument("--readers", type=int)
    args = parser.parse_args()
    centres = np.random.default_rng(0).normal(size=(10, 32))

    def read(shard):
        """Noisy points around ten centres, and the centre of each."""
        time.sleep(0.04)  # stands for a read from a network file system
        random = np.random.default_rng(shard)
        labels = random.integers(10, size=16)
        return centres[labels] + 2 * random.normal(size=(16, 32)), labels

    weights = np.zeros((32, 10))
    with ThreadPoolExecutor(args.readers) as pool:
        for step in range(1, args.steps + 1):
            # A batch is eight shards in order, so the readers change the speed and not the result.
            shards = pool.map(read, range(8 * step, 8 * step + 8))
            points, labels = map(np.concatenate, zip(*shards))
            odds = np.exp(points @ weights)
            chances, truth = odds / odds.sum(axis=1, keepdims=True), np.eye(10)[labels]
            weights -= 0.05 * points.T @ (chances - truth) / len(labels)
            loss = -(truth * np.log(chances)).sum() / len(labels)
            print(f"step {step}/{args.steps} loss={loss:.4f}", flush=True)
