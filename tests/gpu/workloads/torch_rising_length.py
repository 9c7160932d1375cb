"""Fine-tunes a random Llama of 672M parameters on ever longer batches, until memory runs out.

Weights, gradients and the optimizer take 10 GiB, so this is for a limit of about 15 GiB.
"""

import torch
from common import pause, say
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import LlamaConfig, LlamaForCausalLM

LENGTHS = (256, 384, 320, 512, 300, 224, *range(320, 900, 8))
# Not cuDNN's attention, which makes a plan for each new length.
ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def new_model(device: str) -> LlamaForCausalLM:
    config = LlamaConfig(
        vocab_size=32000,
        hidden_size=2048,
        intermediate_size=5632,
        num_hidden_layers=12,
        num_attention_heads=16,
        num_key_value_heads=4,
        max_position_embeddings=4096,
        use_cache=False,
    )
    with torch.device(device):
        return LlamaForCausalLM(config)


def main() -> None:
    pause()
    torch.manual_seed(0)
    model = new_model("cuda")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    pause("context")

    for step, length in enumerate(LENGTHS):
        try:
            tokens = torch.randint(1, 200, (4, length), device="cuda")
            with torch.autocast("cuda", dtype=torch.bfloat16), sdpa_kernel(ATTENTION):
                loss = model(input_ids=tokens, labels=tokens).loss
            loss.backward()
            if step % 4 == 3:
                optimizer.step()
                optimizer.zero_grad()
        except torch.OutOfMemoryError:
            say(f"result refused_length {length}")
            return
        say(f"result loss {loss.item()}")


if __name__ == "__main__":
    main()
