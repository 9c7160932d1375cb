"""Trains under PyTorch's own recorder and profiler, and says how many allocations each has seen."""

import torch
from common import say

torch.cuda.memory._record_memory_history()
model = torch.nn.Linear(512, 512, device="cuda")
batch = torch.ones(64, 512, device="cuda")
with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
    for _ in range(5):
        model(batch).sum().backward()

events = profile.profiler.kineto_results.events()
say(f"result profiled {sum(event.name() == '[memory]' and event.nbytes() > 0 for event in events)}")
history = torch.cuda.memory._snapshot()["device_traces"][0]
say(f"result recorded {sum(entry['action'] == 'alloc' for entry in history)}")
say(f"result counted {torch.cuda.memory_stats()['allocation.all.allocated']}")
