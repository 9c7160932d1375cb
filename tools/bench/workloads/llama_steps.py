"""Times training steps of a randomly initialised Llama of 800M parameters, on one fixed, synthetic batch.

Its layers are few and wide, so that the GPU sets the pace: the host's time varies by a tenth between steps.
"""

import os

import torch
import transformers
from step_timer import time_steps, wait_for_turn
from torch.nn.attention import SDPBackend, sdpa_kernel

VOCABULARY = 32_000
BATCH = int(os.environ.get("BATCH", "8"))
TOKENS = 512


def main() -> None:
    torch.set_num_threads(1)  # several of these start at once
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=3072,
        intermediate_size=8192,
        num_hidden_layers=6,
        num_attention_heads=24,
        num_key_value_heads=8,
        use_cache=False,
    )
    llama = transformers.LlamaForCausalLM  # imports much of transformers
    torch.optim.AdamW([torch.zeros(1)])  # imports much of PyTorch
    wait_for_turn()

    with torch.device("cuda"):
        model = llama(config)
    if os.environ.get("RECORD_MEMORY_HISTORY"):
        torch.cuda.memory._record_memory_history(max_entries=100_000)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    tokens = torch.randint(VOCABULARY, (BATCH, TOKENS), device="cuda")
    # Without cuDNN's, which spends seconds on compiling its plans.
    attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(attention):
            loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()

    time_steps(step, torch.cuda.synchronize, batch=2, seconds=0.8)


if __name__ == "__main__":
    main()
