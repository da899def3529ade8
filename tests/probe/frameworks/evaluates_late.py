import sys

from common import Model, Slow
from transformers import Trainer, TrainingArguments

arguments = TrainingArguments(
    sys.argv[1],
    per_device_train_batch_size=1,
    max_steps=24,
    eval_strategy="steps",
    eval_steps=20,
    save_steps=20,
    save_total_limit=1,
    use_cpu=True,
)
Trainer(Model(), arguments, train_dataset=Slow(), eval_dataset=[Slow()[0]] * 2).train()
