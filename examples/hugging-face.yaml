# A tiny GPT-2 under the Hugging Face Trainer. Where `python` has torch, transformers and accelerate:
#   kubectl zentune tune -f examples/hugging-face.yaml --backend local
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: tiny-gpt2
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
          - name: pytorch
            image: huggingface/transformers-pytorch-gpu
            command:
            - bash
            - -c
            - |
              python /scripts/train.py \
                --output_dir /tmp/tiny-gpt2 --save_strategy no --report_to none \
                --max_steps 1000 --logging_steps 50 \
                --per_device_train_batch_size 2 \
                --gradient_accumulation_steps 8
            resources:
              limits: {cpu: 1, memory: 4Gi}
            volumeMounts:
            - {name: scripts, mountPath: /scripts}
          volumes:
          - name: scripts
            configMap: {name: tiny-gpt2}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tiny-gpt2
data:
  train.py: |
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, HfArgumentParser, Trainer, TrainingArguments

    (arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=256, n_positions=32, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    # The model learns to count.
    rows = [(start + torch.arange(32)) % 256 for start in range(4096)]
    data = [{"input_ids": row, "labels": row} for row in rows]
    Trainer(GPT2LMHeadModel(config), arguments, train_dataset=data).train()
