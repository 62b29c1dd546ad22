"""What a CPU can show of the GPU's paths: a stand-in for CUDA graphs, and a count of the traffic with the host."""

from contextlib import nullcontext

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hero_flwr.training import cuda_graphs, inference, runtime

aten = torch.ops.aten


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def waits_for_values(func, args):
    """Whether the host needs the device's values, for a number or for the shape of the result."""
    if func.overloadpacket in (aten.index, aten.index_put, aten.index_put_):
        return any(index.dtype == torch.bool for index in tensors(args[1]))
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags))


class Traffic(TorchDispatchMode):
    """Notes what would read a device's values, and what copies to the device `meta`, with or without waiting."""

    def __init__(self):
        super().__init__()
        self.reads, self.waiting_copies, self.queued_copies = [], 0, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if waits_for_values(func, args):
            self.reads.append(str(func))
        result = func(*args, **kwargs)
        if any(t.is_cpu and t.ndim for t in tensors(args)) and any(t.is_meta for t in tensors(result)):
            self.queued_copies += bool(kwargs.get("non_blocking"))
            self.waiting_copies += not kwargs.get("non_blocking")
        return result


class _NoHostValues(TorchFunctionMode):
    """On a CPU, these dispatch no operation."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func in (Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__array__):
            raise RuntimeError(f"{func.__name__} is not permitted when stream is capturing")
        return func(*args, **(kwargs or {}))


class Graph(TorchDispatchMode):
    """Like a CUDA graph, it refuses traffic with the host, changes nothing while it records, and replays the same
    operations on the same memory without any of the step's Python code."""

    def __init__(self, step):
        super().__init__()
        self.operations, self.replays, self._before = [], 0, {}
        with torch.random.fork_rng(devices=[]), _NoHostValues(), self:
            self.result = step()
        for storage, content in self._before.values():
            storage.copy_(content)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if waits_for_values(func, args) or func is aten.lift_fresh.default:  # the latter makes a tensor of host values
            raise RuntimeError(f"{func} is not permitted when stream is capturing")
        storages = {t.untyped_storage().data_ptr(): t.untyped_storage() for t in tensors((args, kwargs))}
        self._before |= {key: (one, one.clone()) for key, one in storages.items() if key not in self._before}
        result = func(*args, **kwargs)
        made = {n: t.data for n, t in enumerate(tensors(result)) if t.untyped_storage().data_ptr() not in storages}
        self.operations.append((func, args, kwargs, made))
        return result

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for func, args, kwargs, made in self.operations:
            results = tensors(func(*args, **kwargs))
            for number, tensor in made.items():
                tensor.copy_(results[number])


def as_on_a_gpu(patch, memory=1 << 30):
    """Let the GPU's settings apply on the CPU. Returns the list of the graphs that get captured."""
    graphs, tuning_of = [], runtime.Tuning.of

    def capture(step, device):
        graphs.append(Graph(step))
        return graphs[-1].replay, graphs[-1].result

    patch.setattr(runtime.Tuning, "of", lambda settings, on_gpu: tuning_of(settings, True))
    patch.setattr(cuda_graphs, "capture", capture)
    patch.setattr(cuda_graphs, "side_stream", lambda device: nullcontext())
    patch.setattr(inference, "total_memory", lambda device: memory)
    return graphs
