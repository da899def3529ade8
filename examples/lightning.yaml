# A LightningCLI job whose config has no loader workers. One pod, and no GPU. Name an image that has
# lightning[pytorch-extra], and then:
#   kubectl create -f examples/lightning.yaml
#   kubectl zentune tune parity
apiVersion: batch/v1
kind: Job
metadata:
  name: parity
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: train
        image: your-image-with-lightning
        command: [python, /app/main.py, fit, --config, /app/config.yaml]
        resources:
          requests: {cpu: 250m}
          limits: {cpu: 2, memory: 2Gi}
        volumeMounts:
        - {name: app, mountPath: /app}
      volumes:
      - name: app
        configMap: {name: parity}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: parity
data:
  config.yaml: |
    trainer:
      max_epochs: 1
      default_root_dir: /tmp/parity
    data:
      batch_size: 16
      num_workers: 0
  main.py: |
    import time
    import lightning, torch
    from lightning.pytorch.cli import LightningCLI
    from torch import nn
    from torch.utils.data import DataLoader, Dataset

    class Numbers(Dataset):
        """The bits of a number. The label says whether it is odd."""

        def __len__(self):
            return 4800

        def __getitem__(self, index):
            time.sleep(0.02)  # stands for a read from a network file system
            return ((index >> torch.arange(13)) & 1).float(), index % 2

    class Data(lightning.LightningDataModule):
        def __init__(self, batch_size: int, num_workers: int):
            super().__init__()
            self.batch_size, self.num_workers = batch_size, num_workers

        def train_dataloader(self):
            return DataLoader(Numbers(), self.batch_size, shuffle=True, num_workers=self.num_workers)

    class Net(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(13, 2)

        def training_step(self, batch, _):
            time.sleep(0.08)  # stands for a real model's work on a GPU
            return nn.functional.cross_entropy(self.layer(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.01)

    torch.set_num_threads(1)
    LightningCLI(Net, Data)
