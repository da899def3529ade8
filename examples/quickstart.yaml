# A small network that learns to sort points, with NumPy alone. It runs with no cluster:
#   kubectl zentune tune -f examples/quickstart.yaml --backend local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: quickstart
  annotations:
    # The same as: --flag micro-batch-size=2..256:x2 --env OMP_NUM_THREADS=1,2 --n-trials 6
    zenith-tune/optimization-config: |
      variables:
        - {name: micro-batch-size, type: categorical, choices: [2, 4, 8, 16, 32, 64, 128, 256], target_flag: micro-batch-size}
        - {name: OMP_NUM_THREADS, type: categorical, choices: [1, 2]}
      n_trials: 6
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
          - name: pytorch
            image: pytorch/pytorch:2.6.0-cuda12.4-cudnn9-runtime
            command: [python, /scripts/train.py, --global-batch-size=256, --micro-batch-size=4]
            env:
            - {name: OMP_NUM_THREADS, value: "1"}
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
    import numpy as np

    parser = argparse.ArgumentParser()
    parser.add_argument("--global-batch-size", type=int)
    parser.add_argument("--micro-batch-size", type=int)
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    batch, micro = args.global_batch_size, args.micro_batch_size

    random = np.random.default_rng(0)
    centres = random.normal(size=(10, 128))
    hidden_weights = random.normal(size=(128, 256)) / 11
    output_weights = np.zeros((256, 10))
    lap = time.perf_counter()
    for step in range(1, args.steps + 1):
        labels = random.integers(10, size=batch)
        points = centres[labels] + 3 * random.normal(size=(batch, 128))
        hidden_gradient, output_gradient, loss = np.zeros((128, 256)), np.zeros((256, 10)), 0.0
        # Gradients add up over the micro-batches, so their size changes the speed and not the result.
        for first in range(0, batch, micro):
            x, y = points[first : first + micro], np.eye(10)[labels[first : first + micro]]
            hidden = np.maximum(x @ hidden_weights, 0)
            odds = np.exp(hidden @ output_weights)
            chances = odds / odds.sum(axis=1, keepdims=True)
            loss -= (y * np.log(chances)).sum() / batch
            output_gradient += hidden.T @ (chances - y)
            hidden_gradient += x.T @ ((chances - y) @ output_weights.T * (hidden > 0))
        hidden_weights -= 0.01 * hidden_gradient / batch
        output_weights -= 0.01 * output_gradient / batch
        if step % 10 == 0:
            now = time.perf_counter()
            print(f"step {step} loss={loss:.4f} samples_per_second={10 * batch / (now - lap):.0f}")
            lap = now
