"""A text-generation server with 16 GiB of random Llama weights. It knows nothing of hbmshim.

Requests: `generate`; and `pinned`, which times a pinned copy of as many bytes.
"""

import sys
import time
import zlib

import torch
import transformers
from step_timer import wait_for_turn

VOCABULARY = 32_000
NEW_TOKENS = 8
PINNED_BYTES = 2 << 30


def generate(model: transformers.LlamaForCausalLM, prompt: torch.Tensor) -> None:
    start = time.perf_counter()
    tokens = prompt.to("cuda")
    with torch.inference_mode():
        for _ in range(NEW_TOKENS):
            logits = model(input_ids=tokens).logits[:, -1]
            tokens = torch.cat([tokens, logits.argmax(-1, keepdim=True)], dim=1)
        last = logits.float().cpu()
    assert last.isfinite().all()
    print("result tokens", zlib.crc32(tokens.cpu().numpy().tobytes() + last.numpy().tobytes()))
    print("result answer", time.perf_counter() - start)
    print("result reserved", torch.cuda.memory_reserved())


def time_pinned_copy(size: int) -> None:
    host = torch.empty(PINNED_BYTES, dtype=torch.uint8, pin_memory=True)
    card = torch.empty_like(host, device="cuda")
    for name, to, source in (("in", card, host), ("out", host, card)):
        to.copy_(source)
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(size // PINNED_BYTES):
            to.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        print("result", name, (time.perf_counter() - start) * size / (size - size % PINNED_BYTES))


def main() -> None:
    torch.set_num_threads(1)  # several of these start at once
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=8192,
        intermediate_size=26112,
        num_hidden_layers=10,
        num_attention_heads=64,
        num_key_value_heads=16,
        use_cache=False,
        attn_implementation="eager",
    )
    llama = transformers.LlamaForCausalLM  # imports much of transformers
    wait_for_turn()

    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = llama(config).eval()
    prompt = torch.randint(VOCABULARY, (1, 16))
    size = sum(weight.nbytes for weight in model.parameters())
    generate(model, prompt)
    print(f"result weights {size}\ndone", flush=True)
    for line in sys.stdin:
        if line.strip() == "pinned":
            time_pinned_copy(size)
        else:
            generate(model, prompt)
        print("done", flush=True)


if __name__ == "__main__":
    main()
