from common import BATCH, Model, Slow, options
from transformers import Trainer, TrainingArguments

given = options()
arguments = TrainingArguments(
    "/tmp/out",
    per_device_train_batch_size=BATCH // 2,
    gradient_accumulation_steps=2,
    num_train_epochs=given.epochs,
    dataloader_num_workers=given.workers,
    use_cpu=True,
)
trainer = Trainer(Model(), arguments, train_dataset=Slow())
trainer.train()
