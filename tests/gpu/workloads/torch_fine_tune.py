"""The job of torch_rising_length.py as a plain loop, under Trainer or under Lightning, until it dies.

When PyTorch is about to raise its error, this says what PyTorch itself knows, and pauses.
"""

import sys
import tempfile

import torch
from common import pause, say
from torch.nn.attention import sdpa_kernel
from torch_rising_length import ATTENTION, LENGTHS, new_model

ACCUMULATED = 4
known = {}


class Batches(torch.utils.data.IterableDataset):
    def __iter__(self):
        for length in LENGTHS:
            for tokens in torch.randint(1, 200, (4, length)):
                yield {"input_ids": tokens, "labels": tokens}


def bytes_of(tensors):
    return sum(one.numel() * one.element_size() for one in tensors if torch.is_tensor(one) and one.is_cuda)


def tell(*_):
    weights = list(known["model"].parameters())
    state = [value for one in known["optimizer"]().state.values() for value in one.values()]
    say(f"result weights {bytes_of(weights)}")
    say(f"result gradients {bytes_of(weight.grad for weight in weights)}")
    say(f"result optimizer_state {bytes_of(state)}")
    say(f"result allocated {torch.cuda.memory_allocated()}")
    say(f"result reserved {torch.cuda.memory_reserved()}")
    say(f"result peak {torch.cuda.max_memory_allocated()}")
    say(f"result retries {torch.cuda.memory_stats()['num_alloc_retries']}")
    pause("refused")


def loop(model):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    known["optimizer"] = lambda: optimizer
    for step, length in enumerate(LENGTHS):
        tokens = torch.randint(1, 200, (4, length), device="cuda")
        with torch.autocast("cuda", dtype=torch.bfloat16), torch.cuda.nvtx.range("forward"):
            loss = model(input_ids=tokens, labels=tokens).loss
        with torch.cuda.nvtx.range("backward"):
            loss.backward()
        if step % ACCUMULATED == ACCUMULATED - 1:
            optimizer.step()
            optimizer.zero_grad()


def prepare_trainer():
    from transformers import Trainer, TrainingArguments

    def train(model):
        with tempfile.TemporaryDirectory() as folder:
            arguments = TrainingArguments(
                folder,
                per_device_train_batch_size=4,
                gradient_accumulation_steps=ACCUMULATED,
                max_steps=len(LENGTHS) // ACCUMULATED,
                bf16=True,
                save_strategy="no",
                report_to="none",
                disable_tqdm=True,
            )
            trainer = Trainer(model, arguments, train_dataset=Batches())
            known["optimizer"] = lambda: trainer.optimizer
            trainer.train()

    return train


def prepare_lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self, model):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(**batch).loss

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), lr=1e-5)

    def train(model):
        trainer = lightning.Trainer(
            devices=1,
            max_epochs=1,
            precision="bf16-mixed",
            accumulate_grad_batches=ACCUMULATED,
            barebones=True,
        )
        known["optimizer"] = lambda: trainer.optimizers[0]
        trainer.fit(Module(model), torch.utils.data.DataLoader(Batches(), batch_size=4))

    return train


def main():
    train = {"loop": lambda: loop, "trainer": prepare_trainer, "lightning": prepare_lightning}[sys.argv[1]]()
    # Lightning is given a model on the host, and moves it.
    model = new_model("meta").to_empty(device="cpu") if sys.argv[1] == "lightning" else None
    pause()
    torch.cuda.init()
    torch._C._cuda_attach_out_of_memory_observer(tell)
    known["model"] = model or new_model("cuda")
    with sdpa_kernel(ATTENTION):
        train(known["model"])


main()
