import lightning
import torch
from common import BATCH, Model, Slow, options


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch, _):
        loss = self.model(**batch)["loss"]
        self.log("train_loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


given = options()
trainer = lightning.Trainer(max_epochs=given.epochs, default_root_dir="/tmp/out")
trainer.fit(Module(), torch.utils.data.DataLoader(Slow(), BATCH, num_workers=given.workers))
