"""After a pause, takes all but 256 MiB of what is free, as one tensor."""

import torch
from common import pause, say


def main() -> None:
    pause()
    free, total = torch.cuda.mem_get_info()
    rest = torch.empty(free - (256 << 20), dtype=torch.uint8, device="cuda")
    rest[-1] = 7
    assert rest[-1].item() == 7
    say(f"result left {total - rest.numel()}")
    pause("holding")


if __name__ == "__main__":
    main()
