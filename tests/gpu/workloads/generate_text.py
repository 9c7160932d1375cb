"""Generates text with a small, randomly initialised transformers model."""

import torch
import transformers
from common import version
from torch_common import digest_tensors, start

VOCABULARY = 1000
NEW_TOKENS = 24


def main() -> None:
    start(deterministic=False)
    version("transformers", transformers.__version__)
    config = transformers.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model = transformers.LlamaForCausalLM(config).to("cuda").eval()
    prompts = torch.randint(3, VOCABULARY, (4, 16), device="cuda")
    output = model.generate(
        prompts,
        attention_mask=torch.ones_like(prompts),
        do_sample=False,
        min_new_tokens=NEW_TOKENS,
        max_new_tokens=NEW_TOKENS,
        pad_token_id=0,
        output_logits=True,
        return_dict_in_generate=True,
    )
    digest_tensors("tokens", output.sequences)
    digest_tensors("logits", *output.logits)


if __name__ == "__main__":
    main()
